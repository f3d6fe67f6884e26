"""Locations that fsspec opens, and errors about them that hold no password or key."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from fsspec import url_to_fs

from densetide.core.passwords import passwords_in, refuse_database_url, without_passwords


def open_url(url: str) -> tuple[Any, str]:
    """The file system, and the path in it."""
    refuse_database_url(url)
    with reaching(url):
        fs, path = url_to_fs(url)
    # S3 and its like take no login from the URL, and would send this one as a bucket's name.
    if "://" not in path and any(f":{password}@" in path for password in passwords_in(url)):
        raise ValueError(
            f"{url.partition(':')[0]}:// takes no key or password in the URL; give it in the environment, "
            "such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, here and on the workers"
        )
    fs.invalidate_cache()  # fsspec shares one file system, and its old listings, within a process
    return fs, path


@contextmanager
def reaching(url: str) -> Iterator[None]:
    """A store's client raises its own errors for a missing key or a dead server, and names no location."""
    try:
        yield
    except (ValueError, ImportError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise
        raise OSError(without_passwords(f"{url}: {error}", [url])) from None


@contextmanager
def hiding_secrets(urls: list[str]) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        if (message := without_passwords(str(error), urls)) == str(error):
            raise
        raise (ValueError if isinstance(error, ValueError) else OSError)(message) from None


@contextmanager
def local_copy(url: str) -> Iterator[str]:
    """A path on this machine, for a reader that knows no URLs."""
    if "://" not in url:
        yield url
        return
    fs, path = open_url(url)
    with TemporaryDirectory() as folder:
        copy = str(Path(folder, PurePosixPath(path.partition("?")[0]).name))
        with reaching(url):
            fs.get_file(path, copy)
        try:
            yield copy
        except ValueError as error:
            raise ValueError(str(error).replace(copy, url)) from None
