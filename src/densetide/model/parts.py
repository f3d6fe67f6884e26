"""A stored model is a set of named parts, each under its own checksum. docs/state-format.md is the reference."""

import io
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

import pyarrow as pa

from densetide.core.state import State, read_state, write_state

_CHECKSUM, _LENGTH = struct.Struct("<I"), struct.Struct("<Q")
_MOST_SHRINKING = 64  # so a small file cannot ask for much memory
_PADDING, _SKIPPED = struct.Struct("<II"), 0x184D2A50  # a frame that Zstandard passes over


class Key(NamedTuple):
    kind: str
    number: int = 0


#: A part and its new bytes; None removes it.
Edit = tuple[Key, bytes | None]


class Store(Protocol):
    """Where a model's parts are kept. All reads see one moment, and a commit is all or nothing."""

    name: str  # in messages

    def read(self, kind: str, first: int = 0, last: int = 2**62) -> Iterator[tuple[int, bytes]]:
        """The number and the bytes of each part of this kind between two numbers, in order."""

    def commit(self, edits: Iterable[Edit]) -> None: ...

    def size(self) -> int:
        """How many bytes are stored."""


class MemoryStore:
    """The parts of a model that Python holds between ``load`` and ``save``."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.parts: dict[Key, bytes] = {}

    def read(self, kind: str, first: int = 0, last: int = 2**62) -> Iterator[tuple[int, bytes]]:
        keys = sorted(key for key in self.parts if key.kind == kind and first <= key.number <= last)
        return ((key.number, self.parts[key]) for key in keys)

    def commit(self, edits: Iterable[Edit]) -> None:
        self.parts = {key: data for key, data in (self.parts | dict(edits)).items() if data is not None}

    def size(self) -> int:
        return sum(map(len, self.parts.values()))


def damaged(store: Store, what: str) -> ValueError:
    return ValueError(f"{store.name} is damaged ({what}); restore it from a copy, or rebuild it")


def pack(state: State) -> bytes:
    """A state as a part. Lists of clusters and of changed rows shrink several times."""
    write_state(state, plain := io.BytesIO())
    packed = _LENGTH.pack(plain.tell()) + pa.compress(plain.getbuffer(), "zstd", asbytes=True)
    if (lacking := plain.tell() // _MOST_SHRINKING - len(packed)) > 0:
        packed += _PADDING.pack(_SKIPPED, lacking) + bytes(lacking)
    return packed + _CHECKSUM.pack(zlib.crc32(packed))


def unpack(store: Store, data: bytes) -> State:
    packed = memoryview(data)[: -_CHECKSUM.size]
    if len(packed) < _LENGTH.size or data[-_CHECKSUM.size :] != _CHECKSUM.pack(zlib.crc32(packed)):
        raise damaged(store, "a checksum is wrong")
    (length,) = _LENGTH.unpack_from(packed)
    if length > _MOST_SHRINKING * len(data):
        raise damaged(store, "a part is too long")
    try:
        plain = pa.decompress(packed[_LENGTH.size :], length, "zstd", asbytes=True)
    except OSError:
        raise damaged(store, "a part cannot be unpacked") from None
    return read_state(io.BytesIO(plain), store.name)


def read_part(store: Store, key: Key) -> State:
    found = dict(store.read(key.kind, key.number, key.number))
    if key.number not in found:
        raise damaged(store, f"its {key.kind} {key.number} is missing")
    return unpack(store, found[key.number])
