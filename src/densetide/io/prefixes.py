"""Whether a file still begins with the bytes that a saved position was taken after.

A position without a ``checksum`` is from a state of densetide 0.1, which kept the checksums of the first and
the latest bytes of text, and a chain of fingerprints for a folder's files in text order.
"""

import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from densetide.io.lines import HEAD_BYTES, RECENT_BYTES
from densetide.io.source import Source
from densetide.io.tables import fingerprint

Position = dict[str, Any]

_LARGEST_SHIFT = 1 << 16  # bytes that an edit is taken to have added or removed


def begins_with(source: Source, positions: Sequence[Position]) -> list[bool]:
    """For each position in text, whether this is that text. It takes one pass, as far as the furthest."""
    ends = [position["size" if "size" in position else "offset"] for position in positions]
    waiting = sorted(range(len(positions)), key=lambda index: -ends[index])
    fits = [False] * len(positions)
    start, checksum, head, recent = 0, 0, b"", b""
    for piece in _readable_text(source) if waiting else ():
        head += piece[: HEAD_BYTES - len(head)]
        done = 0
        while waiting and ends[waiting[-1]] <= start + len(piece):
            index = waiting.pop()
            position, end = positions[index], ends[index] - start
            checksum, done = zlib.crc32(memoryview(piece)[done:end], checksum), end
            if "checksum" in position:
                fits[index] = checksum == position["checksum"]
            else:
                latest = (recent + piece[max(0, end - RECENT_BYTES) : end])[-RECENT_BYTES:]
                fits[index] = _has_head(head, position) and zlib.crc32(latest) == position["recent"]
        if not waiting:
            break
        checksum = zlib.crc32(memoryview(piece)[done:], checksum)
        recent = (recent + piece[-RECENT_BYTES:])[-RECENT_BYTES:]
        start += len(piece)
    return fits


def keeps_an_end(source: Source, position: Position) -> bool:
    """Whether the first bytes of a position without a ``checksum`` are still there, or its latest nearby."""
    low, high = position["offset"] - _LARGEST_SHIFT, position["offset"] + _LARGEST_SHIFT
    start, head, nearby = 0, b"", b""
    for piece in _readable_text(source):
        head += piece[: HEAD_BYTES - len(head)]
        nearby += piece[max(0, low - start) : high - start]
        if (start := start + len(piece)) >= high:
            break
    line_ends = (newline.end() for newline in re.finditer(b"\n", nearby))
    return _has_head(head, position) or any(
        zlib.crc32(nearby[max(0, end - RECENT_BYTES) : end]) == position["recent"] for end in line_ends
    )


def _has_head(head: bytes, position: Position) -> bool:
    return bool(zlib.crc32(head[: position["offset"] + position["tail"]]) == position["head"])


def _readable_text(source: Source) -> Iterator[bytes]:
    with suppress(ValueError):  # the damage is reported when the rows before it have been read
        yield from source.text()


def rows_read_of_tables(files: Sequence[Path], positions: Sequence[Position]) -> dict[Path, int]:
    """How many rows of each file the positions with a chain of fingerprints cover."""
    if not positions:
        return {}
    sizes = {file: count_rows(file) for file in files} if len(files) > 1 else {}
    totals = {position["rows"] for position in positions}
    listed = [file for file in files if file.suffix.lower() in (".parquet", ".parq", ".pq", "")]
    # A file that came later may sort among those read, so try also the first few by name and by age.
    lists = [files, listed]
    for ordered in (listed, sorted(listed, key=lambda file: file.stat().st_mtime_ns)):
        total = 0
        for count, file in enumerate(ordered, 1):
            if (total := total + sizes.get(file, 0)) in totals:
                lists.append(ordered[:count])
    done = {position["head"]: position["done"] for position in positions}
    read: dict[Path, int] = {}
    for chain in {tuple(sorted(each)) for each in lists}:
        mark = ""
        for index, file in enumerate(chain):
            if (mark := fingerprint(file, mark)) in done:
                read |= {earlier: sizes[earlier] for earlier in chain[:index]}
                read[file] = max(read.get(file, 0), done[mark])
    return read


def count_rows(file: Path) -> int:
    from pyarrow import parquet

    try:
        return int(parquet.read_metadata(file).num_rows)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{file}: cannot be read as Parquet ({error})") from None
