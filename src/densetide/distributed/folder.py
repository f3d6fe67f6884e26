"""The shared folder. Its files are written once, and a manifest commits them.

A file's name starts with the generation that its run is building. Only one run can create that
generation's manifest, so once it exists, the files up to that generation that it does not name are waste.
"""

import io
import os
import re
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

import numpy as np
from fsspec.implementations.local import LocalFileSystem

from densetide.core.files import locked, make_folder, sync_folder
from densetide.core.passwords import without_passwords
from densetide.core.state import State, read_state, write_state
from densetide.distributed.records import Records, join
from densetide.distributed.urls import open_url, reaching

_MANIFEST = re.compile(r"manifest-(\d{10})\.densetide")
_DATA = re.compile(r"(\d{10})-[0-9a-f]{12}-[a-z]+-[0-9a-f]{12}\.densetide")


class Ref(NamedTuple):
    """A state that fills a file, or some bytes of one."""

    name: str
    start: int = 0
    stop: int | None = None


class Folder:
    def __init__(self, url: str | os.PathLike[str]) -> None:
        url = os.fspath(url)
        self.fs, self.root = open_url(url)
        self.url = without_passwords(url, [url])  # for messages
        self.is_local = isinstance(self.fs, LocalFileSystem)

    def path(self, name: str) -> str:
        return f"{self.root}/{name}"

    def names(self) -> list[str]:
        self.fs.invalidate_cache()
        with reaching(self.url):
            if self.fs.isfile(self.root):
                raise ValueError(
                    f"{self.url} is a file, but on Dask this must be a folder; give it a new path"
                )
            try:
                paths = self.fs.ls(self.root, detail=False)
            except FileNotFoundError:
                return []
        # S3's console makes a folder as an empty object, whose name ends in a slash.
        return [path.rstrip("/").rpartition("/")[2] for path in paths if path.rstrip("/") != self.root]

    def make(self) -> None:
        if self.is_local:
            make_folder(self.root)
        elif not self.names():
            with suppress(PermissionError):  # s3fs tries to create a bucket that it may not inspect
                self.fs.makedirs(self.root, exist_ok=True)

    def sync(self) -> None:
        """Make the names in the folder survive a power cut."""
        if self.is_local:
            sync_folder(self.root)

    @contextmanager
    def creating(self, name: str) -> Iterator[BinaryIO]:
        """A new file, whose contents are on the disk when the block ends."""
        with self.fs.open(self.path(name), "wb") as file:
            yield file
            if self.is_local:
                file.flush()
                os.fsync(file.fileno())

    def rename(self, new_names: Mapping[str, str]) -> None:
        sources = [self.path(name) for name in new_names]
        targets = [self.path(name) for name in new_names.values()]
        if self.fs.async_impl:  # an object store must copy, and given lists it copies many at once
            self.fs.copy(sources, targets)
            self.remove(new_names)
        else:
            for source, target in zip(sources, targets, strict=True):
                self.fs.mv(source, target)
        self.sync()

    def remove(self, names: Iterable[str]) -> None:
        for name in names:
            with suppress(FileNotFoundError):
                self.fs.rm_file(self.path(name))

    def load(self, ref: Ref) -> State:
        if ref.stop is not None:
            return read_state(io.BytesIO(self.read_bytes(ref)), self.path(ref.name))
        with self._reading(ref) as path, self.fs.open(path, "rb") as file:
            return read_state(file, path)

    def read_bytes(self, ref: Ref) -> bytes:
        with self._reading(ref) as path:
            return bytes(self.fs.cat_file(path, start=ref.start, end=ref.stop))

    @contextmanager
    def _reading(self, ref: Ref) -> Iterator[str]:
        path = self.path(ref.name)
        self.fs.invalidate_cache()  # a listing that this process remembers may be older than the file
        try:
            yield path
        except FileNotFoundError:
            raise ValueError(
                f"{path} is missing: another run has replaced it, so try again; or a worker cannot see the "
                "folder; or it must be restored from a copy"
            ) from None

    def read(self, *refs: Ref) -> Records:
        return join([Records.of_state(self.load(ref)) for ref in refs])

    def latest(self) -> int:
        """The generation that was committed last, or 0."""
        return max((int(found[1]) for found in map(_MANIFEST.fullmatch, self.names()) if found), default=0)

    def exclusive(self) -> AbstractContextManager[None]:
        """Other file systems have no locks; there, the slower of two runs fails to commit."""
        self.names()
        self.make()
        return locked(self.path("manifest")) if self.is_local else nullcontext()

    def commit(self, generation: int, manifest: State) -> None:
        created = self.latest() < generation and self._create_manifest(generation, manifest)
        if not created or self.latest() != generation:  # the name may have been free because it was swept
            raise ValueError(f"another densetide run changed {self.url} meanwhile; run this one again")

    def _create_manifest(self, generation: int, manifest: State) -> bool:
        """False if another run did so first."""
        name = manifest_name(generation)
        if self.is_local:  # the draft is named as data is, so it is swept if this run is killed
            draft = Writer.building(self, generation).save("draft", manifest)
            self.sync()  # a manifest must not reach the disk before the files that it names
            self.rename({draft.name: name})
            return True
        write_state(manifest, content := io.BytesIO())
        try:
            self.fs.pipe_file(self.path(name), content.getvalue(), mode="create")
        except OSError:  # stores differ in how they say that the name is taken
            if self.latest() < generation:
                raise
            return False
        return True

    def sweep(self, generation: int, needed: set[str], prefix: str) -> None:
        """Remove what a committed generation does not need: older files, and those of one finished run."""
        for name in self.names():
            found = _DATA.fullmatch(name) or _MANIFEST.fullmatch(name)
            if found and name not in needed and (int(found[1]) <= generation or name.startswith(prefix)):
                self.remove([name])


def manifest_name(generation: int) -> str:
    return f"manifest-{generation:010}.densetide"


class Bundle(NamedTuple):
    """One file with a run of bytes for each of several receivers."""

    name: str
    receivers: np.ndarray
    bounds: np.ndarray


def deliver(bundles: Iterable[Bundle | None]) -> dict[int, list[Ref]]:
    """What each receiver is sent, in the order of the bundles."""
    post = defaultdict(list)
    for name, receivers, bounds in filter(None, bundles):
        for receiver, start, stop in zip(
            receivers.tolist(), bounds.tolist(), bounds[1:].tolist(), strict=False
        ):
            post[receiver].append(Ref(name, start, stop))
    return dict(post)


@dataclass(frozen=True)
class Writer:
    """Writes one run's files. Each attempt at a task gets new names, so a retry disturbs nothing."""

    folder: Folder
    prefix: str

    @classmethod
    def building(cls, folder: Folder, generation: int) -> "Writer":
        return cls(folder, f"{generation:010}-{secrets.token_hex(6)}")

    def new_name(self, kind: str) -> str:
        return f"{self.prefix}-{kind}-{secrets.token_hex(6)}.densetide"

    def save(self, kind: str, state: State, lasting: bool = True) -> Ref:
        name = self.new_name(kind)
        folder = self.folder
        with folder.creating(name) if lasting else folder.fs.open(folder.path(name), "wb") as file:
            write_state(state, file)
        return Ref(name)

    def send(self, kind: str, records: Records, shares: Mapping[int, np.ndarray]) -> Bundle | None:
        if not shares:
            return None
        name, bounds = self.new_name(kind), [0]
        with self.folder.fs.open(self.folder.path(name), "wb") as file:
            for rows in shares.values():
                write_state(records.take(rows).state(), file)
                bounds.append(file.tell())
        return Bundle(name, np.array(list(shares)), np.array(bounds))

    def discard(self, kind: str) -> None:
        """Free the space of a step's files, once the next step has finished with them."""
        self.folder.remove(name for name in self.folder.names() if name.startswith(f"{self.prefix}-{kind}-"))
