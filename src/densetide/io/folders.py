"""The data files of a Parquet folder or a Delta table, in order. One machine and Dask both list them here."""

import glob
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from densetide.core.errors import import_extra

_PARQUET_NAME = re.compile(r".*\.(parquet|parq|pq)", re.IGNORECASE)
_HOLDS_NO_ROWS = re.compile(
    r"(.*[-_.])?(readme|licen[cs]e|notice|notes?|changelog|manifest|metadata|schema|info|success)(\.txt|\.json)?"
    r"|.*\.(md|rst|html|pdf|docx|png|jpg|svg|ya?ml|toml|ini|log|py|sh|sql|ipynb|crc|md5|sha\d+|state|lock)"
    r"|thumbs\.db",
    re.IGNORECASE,
)
#: Features that leave a Delta table's rows exactly those of its files, under the same names.
_PLAIN_FEATURES = {"timestampNtz", "typeWidening", "v2Checkpoint", "vacuumProtocolCheck", "variantType"}
_EXPORT = "export its rows to plain Parquet, and give that"


def data_files(location: str, remote: Any = None) -> list[str]:
    """The files of a folder or a ``*`` pattern, on this machine or on the fsspec file system ``remote``."""
    listing = _Listing(remote)
    if "*" not in location or listing.is_folder(location):
        found = list(listing.files_in(location))
    else:
        top = location.partition("*")[0].rpartition("/")[0]
        matched = remote.glob(location) if remote else glob.glob(location, recursive=True)  # noqa: PTH207
        shown = [path for path in matched if not any(map(_is_hidden, path.removeprefix(top).split("/")))]
        found = [file for path in sorted(shown, key=_natural) for file in listing.files_in(path)]
    # A file that links also lead to is read once, and where it is: its folders may hold columns.
    chosen: dict[str, str] = {}
    for file in found:
        real = listing.resolve(file)
        if real not in chosen or real.endswith(file.removeprefix(location)):
            chosen[real] = file
    kept = set(chosen.values())
    return [file for file in dict.fromkeys(found) if file in kept]


def refuse_rewritten(folder: Path, current: list[Path], read: list[str]) -> None:
    """A Delta table moves rows to new files, in any order and mixed with others, where a stream cannot know them."""
    for path in sorted(set(read) - {str(file.resolve()) for file in current}):
        file = Path(path)
        if file.is_relative_to(folder.resolve()) and any((up / "_delta_log").is_dir() for up in file.parents):
            raise ValueError(
                f"{folder}: the Delta table has rewritten or removed {file.name}, which this state has read. "
                "A stream can follow only appends: use a new --state and new outputs, or refresh --snapshot"
            )


class _Listing:
    def __init__(self, remote: Any) -> None:
        self._remote = remote
        self._tables: dict[str, list[str] | None] = {}

    def resolve(self, path: str) -> str:
        return path.rstrip("/") if self._remote else Path(os.path.realpath(path)).as_posix()

    def is_folder(self, path: str) -> bool:
        with suppress(PermissionError):  # the folders above the input may be closed to us
            return bool(self._remote.isdir(path) if self._remote else Path(path).is_dir())
        return False

    def files_in(self, path: str, entered: tuple[str, ...] = ()) -> Iterator[str]:
        """``entered`` holds the folders that led here, so that a link back to one of them ends."""
        real, is_folder = self.resolve(path), self.is_folder(path)
        if any(PurePosixPath(folder).is_relative_to(real) for folder in entered):
            return
        current = self._table_files(real if is_folder else real.rpartition("/")[0])
        if current is not None:
            yield from (file for file in current if f"{file}/".startswith(f"{real}/"))
        elif is_folder:
            for name in sorted(self._names(path), key=_natural):
                if not _is_hidden(name):
                    yield from self.files_in(f"{path.rstrip('/')}/{name}", (*entered, real))
        elif self._is_data(path):
            yield path

    def _names(self, folder: str) -> list[str]:
        if not self._remote:
            return [entry.name for entry in Path(folder).iterdir()]
        paths = {path.rstrip("/") for path in self._remote.ls(folder, detail=False)} - {folder.rstrip("/")}
        return [path.rpartition("/")[2] for path in paths]

    def _is_data(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        if not self._remote and not Path(path).exists():
            raise ValueError(f"{path}: the link leads nowhere; mend it or remove it")
        if _PARQUET_NAME.fullmatch(name):
            return True
        with (
            self._remote.open(path, "rb", cache_type="none")
            if self._remote
            else Path(path).open("rb") as file
        ):
            magic = file.read(4)
        if magic not in (b"PAR1", b"") and not _HOLDS_NO_ROWS.fullmatch(name):
            raise ValueError(
                f"{path}: a folder is read as Parquet, and this file is not. If it holds rows, "
                "give the files by name; if not, move it or start its name with _"
            )
        return magic == b"PAR1"

    def _table_files(self, folder: str) -> list[str] | None:
        """The current files of the table that this folder is or lies in. Such folders keep old files too."""
        if folder and folder not in self._tables:
            if self.is_folder(f"{folder}/_delta_log"):
                self._tables[folder] = self._delta_files(folder)
            elif self.is_folder(f"{folder}/.hoodie"):
                raise ValueError(f"{folder}: a Hudi table cannot be read; {_EXPORT}")
            elif self.is_folder(f"{folder}/metadata") and any(
                ".metadata.json" in name for name in self._names(f"{folder}/metadata")
            ):
                raise ValueError(f"{folder}: an Iceberg table cannot be read; {_EXPORT}")
            else:
                self._tables[folder] = self._table_files(folder.rpartition("/")[0])
        return self._tables.get(folder)

    def _delta_files(self, folder: str) -> list[str]:
        if not self._remote:
            return _read_delta_log(folder, folder)
        with tempfile.TemporaryDirectory() as copy:  # deltalake does not share fsspec's credentials
            self._remote.get(f"{folder}/_delta_log", f"{copy}/_delta_log", recursive=True)
            return _read_delta_log(copy, folder)


def _read_delta_log(local: str, folder: str) -> list[str]:
    """By partition, and oldest first within one, since the names are random."""
    deltalake = import_extra("deltalake", "delta")
    try:
        table = deltalake.DeltaTable(local)
        features = set(table.protocol().reader_features or ()) - _PLAIN_FEATURES - {"columnMapping"}
        if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
            features.add("columnMapping")
        if features:
            named = " and ".join(re.sub("(?=[A-Z])", " ", name).lower() for name in sorted(features))
            raise ValueError(f"{folder}: a Delta table with {named} cannot be read; {_EXPORT}")
        added = pa.table(table.get_add_actions())
    except deltalake.exceptions.DeltaError as error:
        raise ValueError(
            f"{folder}: cannot be read as a Delta table ({str(error).splitlines()[0]})"
        ) from None
    paths = [unquote(path) for path in added["path"].to_pylist()]
    if any(re.match(r"\w+:/|/", path) for path in paths):
        raise ValueError(f"{folder}: a shallow clone of a Delta table cannot be read; {_EXPORT}")
    written = dict(zip(paths, added["modification_time"].to_pylist(), strict=True))
    paths.sort(key=lambda path: (_natural(path.rpartition("/")[0]), written[path], _natural(path)))
    return [f"{folder}/{path}" for path in paths]


def _is_hidden(name: str) -> bool:
    """Spark's rule: ``_SUCCESS`` and ``.part.crc`` are hidden, and the partition ``_day=7`` is not."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _natural(path: str) -> list[tuple[list[str | int], str]]:
    """A sort key that puts ``part.2`` before ``part.10``."""
    return [
        ([int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"(\d+)", name))], name)
        for name in path.split("/")
    ]
