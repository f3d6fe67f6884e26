"""Where the records and cells of CSV text begin and end."""

import re
from collections.abc import Iterator


class Quoting:
    """A quote opens a cell only at its start, as in RFC 4180; elsewhere it is an ordinary character."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter.encode()
        mark = re.escape(self.delimiter)
        self._closed_on_their_line = re.compile(
            rb'(?:[^"]*+(?:(?<=[^%b\n])"|"[^"\n]*+(?:""[^"\n]*+)*+"))*+[^"]*+' % mark
        )
        self._quoted = re.compile(rb'"[^"]*+(?:""[^"]*+)*+(")?')
        padding = b"" if delimiter == " " else b" *+"
        self._cell = re.compile(rb'(?:%b"((?:[^"]++|"")*+)")?([^%b]*+)%b' % (padding, mark, mark))

    def open_quotes(self, data: bytes) -> Iterator[tuple[int, int | None]]:
        """Each quote still open at the end of its line, and where its cell ends.

        The end is None if the data runs out first, and -1 if the next quote does not end a cell.
        """
        start = 0 if b'"' in data else len(data)
        while start < len(data):
            closed = self._closed_on_their_line.match(data, start)
            cell = closed and self._quoted.match(data, closed.end())
            if not cell:
                return
            if cell[1] and data[cell.end() : cell.end() + 1] in (self.delimiter, b"\r", b"\n"):
                start = cell.end()
                yield cell.start(), start
            else:
                start = data.index(b"\n", cell.start())
                yield cell.start(), -1 if cell[1] else None

    def whole_records(self, data: bytes) -> int:
        last_quote = data.rfind(b'"')
        if last_quote > 0 and data[last_quote - 1] not in self.delimiter + b'"\n':
            return len(data)  # whatever came before, such a quote leaves no cell open
        record = previous_end = 0
        for start, end in self.open_quotes(data):
            record = data.rfind(b"\n", previous_end, start) + 1 or record
            if end is None:
                return record
            previous_end = max(start, end)
        return len(data)

    def records(self, data: bytes) -> Iterator[tuple[int, bytes, bool]]:
        """The line offset and text of each record, and whether its quotes close."""
        quotes = self.open_quotes(data)
        quote = next(quotes, None)
        start = line = 0
        while start < len(data):
            end, closed = data.index(b"\n", start), True
            while quote and quote[0] < end:
                if quote[1] is None or quote[1] < 0:
                    closed = False
                else:
                    end = data.index(b"\n", quote[1])
                quote = next(quotes, None)
            record = data[start:end]
            yield line, record, closed
            start, line = end + 1, line + 1 + record.count(b"\n")

    def cells(self, record: bytes) -> list[bytes]:
        record = record.rstrip(b"\r")
        if b'"' not in record:
            return record.split(self.delimiter)
        found = self._cell.findall(record + self.delimiter)
        return [quoted.replace(b'""', b'"') + rest for quoted, rest in found]
