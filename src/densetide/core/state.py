"""State files: a JSON header and raw arrays under one checksum. docs/state-format.md is the reference."""

import json
import math
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from densetide.core.files import replacing
from densetide.core.passwords import refuse_as_path

VERSION = 2

_MAGIC = b"DENSETIDE\r\n\x00"
_PREFIX = struct.Struct("<12sIQ")  # magic, version, length of the header
_CHECKSUM = struct.Struct("<I")
_DTYPES = ("<f8", "<i8", "<i4", "|u1", "|b1")
_MAX_HEADER = 1 << 28
_NO_ROWS = "A stream keeps a summary, and no rows or runs to refresh, undo, retune, merge or explain"


@dataclass
class State:
    engine: str
    facts: dict[str, Any]  # anything that JSON can hold
    arrays: dict[str, np.ndarray]
    version: int = VERSION  # of the file that it was read from
    name: str = "this state"  # that file's, for messages

    def array(self, name: str, dtype: type, *shape: int | None) -> np.ndarray:
        """An array that must have this type and shape; None stands for any length."""
        array = self.arrays[name]
        fits = array.ndim == len(shape) and all(
            want in (None, have) for want, have in zip(shape, array.shape, strict=True)
        )
        require(fits and array.dtype == dtype, f"the {name}")
        return array


def save_state(state: State, path: str | os.PathLike[str]) -> None:
    with replacing(path) as file:
        write_state(state, file)


def load_state(path: str | os.PathLike[str]) -> State:
    refuse_as_path(path)
    with Path(path).open("rb") as file:
        return read_state(file, str(path))


def write_state(state: State, file: BinaryIO) -> None:
    arrays = {
        name: np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        for name, array in state.arrays.items()
    }
    listing = [
        {"name": name, "dtype": array.dtype.str, "shape": array.shape} for name, array in arrays.items()
    ]
    header = json.dumps({"engine": state.engine, "facts": state.facts, "arrays": listing}).encode()
    checksum = 0
    for part in (
        memoryview(_PREFIX.pack(_MAGIC, VERSION, len(header)) + header),
        *map(_bytes_of, arrays.values()),
    ):
        checksum = zlib.crc32(part, checksum)
        file.write(part)
    file.write(_CHECKSUM.pack(checksum))


def read_state(file: BinaryIO, name: str) -> State:
    """Read a seekable file. Nothing is allocated until the file is seen to be as long as it claims."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    prefix = file.read(_PREFIX.size)
    if len(prefix) < _PREFIX.size or not prefix.startswith(_MAGIC):
        raise ValueError(f"{name} is not a densetide state file")
    _, version, length = _PREFIX.unpack(prefix)
    refuse_newer(version, name)
    try:
        header = file.read(min(length, size, _MAX_HEADER))
        content = json.loads(header)
        shapes = {
            item["name"]: (item["shape"], _DTYPES[_DTYPES.index(item["dtype"])]) for item in content["arrays"]
        }
        lengths = [math.prod(map(int, shape)) * np.dtype(dtype).itemsize for shape, dtype in shapes.values()]
        if min(lengths, default=0) < 0 or _PREFIX.size + length + sum(lengths) + _CHECKSUM.size != size:
            raise ValueError
        state = State(
            content["engine"],
            content["facts"],
            {name: np.empty(*form) for name, form in shapes.items()},
            version,
            name,
        )
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise ValueError(f"{name} is damaged or cut short; restore it from a copy, or rebuild it") from None
    checksum = zlib.crc32(prefix + header)
    for memory in map(_bytes_of, state.arrays.values()):
        file.readinto(memory)  # type: ignore[attr-defined]
        checksum = zlib.crc32(memory, checksum)
    if file.read() != _CHECKSUM.pack(checksum):
        raise ValueError(f"{name} is damaged (its checksum is wrong); restore it from a copy, or rebuild it")
    return state


def refuse_newer(version: int, name: str) -> None:
    if version > VERSION:
        raise ValueError(
            f"{name} has state format {version}, newer than this densetide reads ({VERSION}); upgrade it"
        )


def _bytes_of(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


@contextmanager
def sound_state(state: State, engine: str) -> Iterator[None]:
    """Around code that reads a state: it must be this engine's, and have all its parts."""
    if state.engine != engine:
        commands = {"exact": "densetide refresh", "stream": "densetide stream"}
        maker = commands.get(state.engine, "another engine")
        why = f". {_NO_ROWS}" if state.engine == "stream" else ""
        raise ValueError(f"{state.name} was made by {maker}, not by {commands.get(engine, engine)}{why}")
    try:
        yield
    except (KeyError, TypeError, IndexError, AttributeError, OverflowError) as error:
        raise ValueError(f"the state is damaged: a part is missing or of the wrong kind ({error})") from error


def require_counts(*counts: Any) -> None:
    require(all(type(count) is int and 0 <= count < 2**60 for count in counts), "the counters")


def require(condition: Any, what: str) -> None:
    """Kernels trust their arrays, so a state's parts must agree with each other before they run."""
    if not condition:
        raise ValueError(f"the state is damaged: {what} do not fit the rest of it")
