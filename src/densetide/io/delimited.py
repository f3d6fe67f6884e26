"""CSV. PyArrow parses a run in which every line is a row; other runs are split record by record."""

import codecs
from collections.abc import Iterator
from io import BytesIO
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from densetide.io.arrays import flags, from_bytes, whole
from densetide.io.cells import MISSING
from densetide.io.chunk import Chunk, locate
from densetide.io.header import HeaderSearch, MissingColumnsError, fold, is_number
from densetide.io.ids import unguard_formulas
from densetide.io.limits import MAX_LINE_BYTES, MAX_TITLE_LINES
from densetide.io.lines import TOO_LONG, Lines, Run
from densetide.io.quoting import Quoting
from densetide.io.rows import Dialect, Layout

_DELIMITERS = ",;\t|"


class NoHeaderError(MissingColumnsError):
    """No row holds the names."""


class CsvParser:
    def __init__(self, source: str, layout: Layout, quoting: Quoting, header: list[str], at: dict[str, int]):
        self.source = source
        self.layout = layout
        self.quoting = quoting
        self.whole_records = quoting.whole_records
        self._is_tsv = quoting.delimiter == b"\t"
        self.header = header
        self.positions = at
        named = [index for index, name in enumerate(header) if name.strip()]
        self.least_cells = max([*named, *at.values()]) + 1
        # "id, x, y" pads its cells, and that padding is no part of an id.
        self.padded = len(named) > 1 and all(header[i] != header[i].strip() for i in named[1:])
        self.names_are_numbers = all(is_number(header[at[name]]) for name in layout.numeric or at)

    def parse(self, run: Run) -> Chunk:
        chunk = self._parse_regular(run) or self._parse_records(run)
        if (name := self.layout.id) is not None:
            if self.padded:
                chunk.columns[name] = pc.replace_substring_regex(chunk.columns[name], "^ +| +$", "")
            if b"'" in run.data:
                chunk.columns[name] = unguard_formulas(chunk.columns[name])
        return chunk

    def _parse_regular(self, run: Run) -> Chunk | None:
        data = run.data
        if b'"' in data:
            last_line = data[data.rfind(b"\n", 0, -1) + 1 :]
            if self._has_padded_quotes(data) or any(self.quoting.open_quotes(last_line)):
                return None
        if self.names_are_numbers and self._is_header_in(data):
            return None
        chunk = Chunk({}, locate(self.source, "line", range(run.line, run.line + run.count)))
        chunk.row_text = lambda row: _decode(self.quoting.cells(_line_from_end(data, run.count - row)))
        numeric = self.layout.numeric
        if numeric and (columns := self._read(run, numeric)):
            chunk.as_text = lambda: {**(self._read(run, []) or {}), **self._ids_of(chunk)}
        elif not (columns := self._read(run, [])) or self._may_repeat_header(columns):
            return None
        chunk.columns = columns
        if all(column.null_count for column in columns.values()):
            maybe_blank = np.logical_and.reduce([flags(column.is_null()) for column in columns.values()])
            if maybe_blank.any():
                lines = data.split(b"\n")
                if any(_is_blank(self.quoting.cells(lines[row])) for row in np.flatnonzero(maybe_blank)):
                    return None
        return chunk

    def _has_padded_quotes(self, data: bytes) -> bool:
        """PyArrow takes a quote after ``, `` as an ordinary character."""
        if b" " not in data:
            return False
        codes = np.frombuffer(data, np.uint8)
        starts = np.flatnonzero((codes[2:] == ord('"')) & (codes[1:-1] == ord(" ")))
        return bool(np.isin(codes[starts], [*self.quoting.delimiter, ord(" ")]).any())

    def _ids_of(self, chunk: Chunk) -> dict[str, pa.Array]:
        return {} if self.layout.id is None else {self.layout.id: chunk.columns[self.layout.id]}

    def _is_header_in(self, data: bytes) -> bool:
        """A repeat of ``id,2020,2021`` would parse as a row. One of ``0,1,2`` cannot be told from a row."""
        line = self.quoting.delimiter.join(name.encode() for name in self.header)
        return not all(map(is_number, self.header)) and line in data

    def _may_repeat_header(self, columns: dict[str, pa.Array]) -> bool:
        """Files joined with ``cat`` repeat it. A line of spaces in a lone column is irregular too."""
        name, index = next(iter(self.positions.items()))
        if flags(pc.ends_with(columns[name], self.header[index])).any():
            return True
        return bool(flags(pc.match_substring_regex(columns[name], r"^[\s\x1a]+$|^#")).any())

    def _read(self, run: Run, numeric: list[str]) -> dict[str, pa.Array] | None:
        types = {str(index): pa.large_binary() for index in self.positions.values()}
        types |= {str(self.positions[name]): pa.float64() for name in numeric}
        names = [str(index) for index in range(len(self.header))]
        try:
            table = csv.read_csv(
                pa.BufferReader(run.data),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(run.data) + 1),
                csv.ParseOptions(delimiter=self.quoting.delimiter.decode()),
                csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if table.num_rows != run.count:
            return None
        return {name: whole(table[str(index)]) for name, index in self.positions.items()}

    def _parse_records(self, run: Run) -> Chunk:
        rows: list[list[bytes]] = []
        lines, broken = [], {}
        first = next(iter(self.positions.values()))
        first_name = self.header[first].encode()
        for line, record, cells, problem in self._records(run):
            fits = self._fits(cells)
            if _is_blank(cells) or (not fits and _is_comment(record, cells)):
                continue
            if fits and cells[first].endswith(first_name) and self._is_header(cells):
                continue
            if not problem and not fits:
                problem = f"the row has {len(cells)} cells, but the header has {len(self.header)}"
            if problem:
                broken[len(rows)] = problem
            rows.append([b"" if problem else cells[i] for i in self.positions.values()])
            lines.append(line)
        columns = {name: from_bytes([row[i] for row in rows]) for i, name in enumerate(self.positions)}
        chunk = Chunk(columns, locate(self.source, "line", np.array(lines)), broken)
        end = run.line + run.count
        chunk.row_text = lambda row: _decode(self.quoting.cells(_line_from_end(run.data, end - lines[row])))
        return chunk

    def _records(self, run: Run) -> Iterator[tuple[int, bytes, list[bytes], str | None]]:
        """Each record's line, text, cells and problem. Stray quotes, as in ``12" pipe``, join no rows."""
        for offset, record, closed in self.quoting.records(run.data):
            line, cells, problem = run.line + offset, self.quoting.cells(record), None
            if b"\n" in record and self._holds_rows(parts := record.split(b"\n"), cells):
                if not (closed and self._may_be_one_row(parts, cells)):
                    yield from ((line + i, part, self._split(part), None) for i, part in enumerate(parts))
                    continue
                problem = (
                    f"the quotes here and on line {line + len(parts) - 1} may hold one cell, or be stray marks "
                    "in separate rows: remove the quotes if they are stray, or else the cell's line breaks"
                )
            elif not closed:
                cells = self._split(record)
                is_last = offset + 1 == run.count
                if b"\n" in record or not self._is_row(cells) or self._may_be_cut(cells[-1], is_last):
                    problem = "a quote opens here and never closes"
            elif len(cells) < self.least_cells and b"\n" not in record:
                cells = self._split(record)
            yield line, record, cells, problem

    def _split(self, line: bytes) -> list[bytes]:
        """The cells of one line. Between tabs, quotes that swallow cells of a whole row are only text."""
        cells, plain = self.quoting.cells(line), line.rstrip(b"\r").split(self.quoting.delimiter)
        return plain if self._is_tsv and not self._fits(cells) and self._is_row(plain) else cells

    def _holds_rows(self, lines: list[bytes], joined: list[bytes]) -> bool:
        """Whether the lines of a record are rows by themselves. A few bad ones among them change nothing."""
        rows = [self._split(line) for line in lines if line.strip()]
        if self._fits(joined):
            ends_fit = len(self.header) > 1 and self._fits(rows[0]) and self._fits(rows[-1])
            if not ends_fit or sum(map(self._shows_data, rows)) < 2:
                return False
        return 2 * sum(map(self._is_row, rows)) > len(rows)

    def _may_be_one_row(self, lines: list[bytes], joined: list[bytes]) -> bool:
        """Whole rows may be pasted into a first or last cell, and an address may look like two half rows."""
        if not self._fits(joined):
            return False
        is_outer, is_short = b"\n" in joined[0] + joined[-1], len(lines) == 2
        if self._is_tsv:  # cells seldom hold tabs, and most writers of TSV never quote
            return is_outer and is_short
        return is_outer or is_short

    def _may_be_cut(self, last_cell: bytes, is_last_line: bool) -> bool:
        """An open quote in a row's last cell leaves no sign of whether the cell's end has been lost."""
        quotes_are_usual = self.quoting.delimiter == b"," or (is_last_line and not self._is_tsv)
        return quotes_are_usual and last_cell.startswith(b'"')

    def _fits(self, cells: list[bytes]) -> bool:
        return len(cells) >= self.least_cells and _is_blank(cells[len(self.header) :])

    def _is_row(self, cells: list[bytes]) -> bool:
        return self._fits(cells) and all(
            is_number(cell) or cell.strip().lower() in MISSING for cell in self._numbers(cells)
        )

    def _shows_data(self, cells: list[bytes]) -> bool:
        """Whether more than its count of cells makes a line a row."""
        if not self.layout.numeric:
            return self._is_tsv or any(map(is_number, _decode(cells)))
        return self._fits(cells) and any(map(is_number, self._numbers(cells)))

    def _numbers(self, cells: list[bytes]) -> list[str]:
        return _decode([cells[self.positions[name]] for name in self.layout.numeric])

    def _is_header(self, cells: list[bytes]) -> bool:
        names = _decode(cells)
        if self.names_are_numbers:
            return names == self.header and not all(map(is_number, names))
        return len(self.header) > 1 and all(
            fold(names[i]) == fold(self.header[i]) for i in self.positions.values()
        )


def find_header(lines: Lines, source: str, layout: Layout, dialect: Dialect) -> CsvParser | None:
    """Consume the text up to the end of the header. None means that more text is needed first."""
    text = lines.pending + b"\n" if lines.ended else lines.pending[: lines.pending.rfind(b"\n") + 1]
    start = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
    search = HeaderSearch(layout.names, source)
    quotings = [Quoting(mark) for mark in dialect.delimiter or _DELIMITERS]
    head = b"".join(islice(BytesIO(text[start:]), MAX_TITLE_LINES))
    if not layout.columns and not any(quoting.delimiter in head for quoting in quotings):
        head = head[
            : head.find(b"\n", len(head) - len(head.lstrip())) + 1
        ]  # a list of ids may hold the id ID
    readers = [_leading_records(quoting, head) for quoting in quotings]
    for records in zip(*readers, strict=False):
        found = []
        for quoting, (line, record, end) in zip(quotings, records, strict=True):
            cells = _decode(quoting.cells(record))
            if positions := search.offer(cells, f"{source}, line {line + 1}"):
                found.append((CsvParser(source, layout, quoting, cells, positions), end))
        if found:
            parser, end = max(found, key=lambda candidate: len(candidate[0].header))
            lines.drop(min(start + end, len(lines.pending)))
            return parser
    if len(lines.pending) - len(text) > MAX_LINE_BYTES:
        raise ValueError(f"{source}, line {text.count(10) + 1}: {TOO_LONG}")
    if lines.ended or text.count(b"\n") >= MAX_TITLE_LINES or len(text) > MAX_LINE_BYTES:
        if not text[start:].strip():
            raise NoHeaderError(f"{source}: the input is empty; it needs at least a header")
        failure = search.failure(". If that is several columns, give --delimiter")
        raise NoHeaderError(str(failure), failure.missing)
    return None


def _leading_records(quoting: Quoting, head: bytes) -> Iterator[tuple[int, bytes, int]]:
    end = 0
    for line, record, _ in quoting.records(head):
        end += len(record) + 1
        yield line, record, end


def _line_from_end(data: bytes, count: int) -> bytes:
    """The last line is number 1. Only the lines from there on are searched."""
    start = end = len(data) - 1
    for _ in range(count):
        end, start = start, data.rfind(b"\n", 0, start)
    return data[start + 1 : end]


def _decode(cells: list[bytes]) -> list[str]:
    return [cell.decode(errors="replace") for cell in cells]


def _is_comment(record: bytes, cells: list[bytes]) -> bool:
    """``#12,3.5`` is a damaged row whose id starts with the mark."""
    if not record.startswith(b"#"):
        return False
    return record[1:2] in b" \t#" or not any(map(is_number, _decode(cells[1:])))


def _is_blank(cells: list[bytes]) -> bool:
    return not b"".join(cells).strip(b" \t\r\x1a")
