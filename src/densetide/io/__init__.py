"""Files in and out.

Each format yields a ``Chunk`` of raw cells, and ``convert`` turns every chunk into checked ``Rows``.
"""

from densetide.io.appender import TableAppender
from densetide.io.encode import encode_json_lines
from densetide.io.follow import follow_rows
from densetide.io.messages import rows_from_messages
from densetide.io.reader import read_ids, read_rows, rows_from_arrow
from densetide.io.rows import Block, Dialect, Layout, Rows
from densetide.io.writer import check_outputs, write_table

__all__ = [
    "Block",
    "Dialect",
    "Layout",
    "Rows",
    "TableAppender",
    "check_outputs",
    "encode_json_lines",
    "follow_rows",
    "read_ids",
    "read_rows",
    "rows_from_arrow",
    "rows_from_messages",
    "write_table",
]
