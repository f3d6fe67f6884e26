"""The bytes of a file or a pipe: unzipped, as UTF-8, in pieces of bounded size."""

import codecs
import queue
import re
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from densetide.io.rows import Dialect

PIECE_BYTES = 2 << 20
IDLE_SECONDS = 0.2


class Source:
    def __init__(
        self, path: str, dialect: Dialect, *, following: bool = False, resumable: bool = False
    ) -> None:
        self.path = path
        self.dialect = dialect
        self.following = following  # it may still be growing
        self.resumable = resumable  # its positions will be saved, so they need checksums
        self.name = "standard input" if path == "-" else path
        if path != "-" and not Path(path).exists():
            raise ValueError(f"{path}: no such file")
        self.is_pipe = path == "-" or not (Path(path).is_file() or Path(path).is_dir())

    def raw(self) -> Iterator[bytes]:
        """The bytes as they are. An empty piece means that a pipe is idle."""
        if self.path == "-":
            stream = sys.stdin.buffer
            # A thread left waiting in a buffered read would hold a lock that Python needs at exit.
            return _pump(lambda: getattr(stream, "raw", stream).read)
        if self.is_pipe:
            return _pump(lambda: Path(self.path).open("rb", buffering=0).read)
        return self._file()

    def text(self) -> Iterator[bytes]:
        pieces = self.raw()
        head = b""
        for piece in pieces:
            if len(head := head + piece) > 1:
                break
            yield b""
        pieces = chain([head], pieces)
        if head.startswith(b"\x1f\x8b"):
            pieces = self._unzip(pieces)
        if not self.dialect.is_utf8:
            pieces = self._decode(pieces)
        yield from _mend_line_ends(pieces)

    def _file(self) -> Iterator[bytes]:
        path = Path(self.path)
        with path.open("rb", buffering=0) as file:
            while piece := file.read(_piece_size(file)):
                yield piece
                unfinished = self.following and len(piece) < PIECE_BYTES and not piece.endswith(b"\n")
                if unfinished and path.exists() and time.time() - path.stat().st_mtime < 1:
                    time.sleep(IDLE_SECONDS)  # its writer may be in the middle of a line

    def _unzip(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        member = zlib.decompressobj(wbits=31)
        try:
            for piece in pieces:
                if not piece:
                    yield b""
                while piece := piece.lstrip(b"\0") if member.eof else piece:
                    if member.eof:
                        member = zlib.decompressobj(wbits=31)
                    yield member.decompress(piece, PIECE_BYTES)
                    piece = member.unused_data if member.eof else member.unconsumed_tail
            yield member.flush()
        except zlib.error as error:
            raise ValueError(f"{self.name}: the gzip data is damaged ({error})") from None
        if not member.eof:
            raise ValueError(f"{self.name}: the gzip data is cut short, or is still being written")

    def _decode(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        # Bytes that do not decode stay invalid, so they are refused only in a column that is used.
        decoder = codecs.getincrementaldecoder(self.dialect.encoding)("surrogateescape")
        try:
            for piece in pieces:
                yield decoder.decode(piece).encode(errors="surrogatepass")
            if self.is_pipe or not self.following:  # or else the rest of a character may yet be written
                yield decoder.decode(b"", final=True).encode(errors="surrogatepass")
        except UnicodeError:
            raise ValueError(
                f"{self.name}: the text is not {self.dialect.encoding}; see --encoding"
            ) from None


class RepeatableSource(Source):
    """It can be read more than once, as a pipe's bytes are held."""

    @cached_property
    def _held(self) -> list[bytes]:
        return [piece for piece in super().raw() if piece]

    def raw(self) -> Iterator[bytes]:
        return iter(self._held) if self.is_pipe else super().raw()


def _piece_size(file: BinaryIO) -> int:
    """Ends a piece at a newline if one is near, which spares copying it to cut and join lines."""
    start = file.tell()
    file.seek(start + PIECE_BYTES)
    extra = file.read(PIECE_BYTES >> 9).find(b"\n") + 1
    file.seek(start)
    return PIECE_BYTES + extra


def _mend_line_ends(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Where the first line ends in a lone CR, as in Excel's "CSV (Macintosh)", every CR ends a line."""
    last = b""
    for piece in pieces:
        if ending := re.search(rb"\n|\r+[^\r\n]", last + piece):
            rest = chain([piece], pieces)
            if ending[0] == b"\n":
                yield from rest
            else:
                yield b"\n" * (last == b"\r")
                yield from (part.replace(b"\r", b"\n") for part in rest)
            return
        last = piece[-1:] or last
        yield piece


def _pump(open_reader: Callable[[], Callable[[int], bytes]]) -> Iterator[bytes]:
    """Whatever has arrived, without waiting for a full piece. A thread works on every platform."""
    arrived: queue.Queue[bytes | Exception] = queue.Queue(PIECE_BYTES >> 16)

    def fill() -> None:
        try:
            for piece in iter(partial(open_reader(), 1 << 16), b""):
                arrived.put(piece)
            arrived.put(b"")
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=fill, daemon=True).start()
    while True:
        try:
            items = [arrived.get(timeout=IDLE_SECONDS)]
        except queue.Empty:
            yield b""
            continue
        items += [arrived.get() for _ in range(arrived.qsize())]
        yield b"".join(item for item in items if isinstance(item, bytes))
        if isinstance(items[-1], Exception):
            raise items[-1]
        if not items[-1]:
            return
