"""Rows from messages that each hold one JSON object."""

from collections.abc import Sequence

from densetide.io.convert import convert, first_habits
from densetide.io.follow import block_of
from densetide.io.jsonl import JsonParser
from densetide.io.rows import Block, Dialect, Layout, Where


def rows_from_messages(messages: Sequence[bytes], layout: Layout, dialect: Dialect, where: Where) -> Block:
    """A block from messages that each hold one JSON object. ``numbers`` are positions in ``messages``."""
    texts = [message or b"" for message in messages]
    undecodable = {}
    if not dialect.is_utf8:
        for row, text in enumerate(texts):
            try:  # as in a file, a byte that the encoding lacks stays invalid, and its cell is refused
                texts[row] = text.decode(dialect.encoding, "surrogateescape").encode(errors="surrogatepass")
            except UnicodeError:
                texts[row] = b""
                undecodable[row] = f"this is not {dialect.encoding} text; check --encoding"
    chunk = JsonParser("", layout).parse_records(texts, where)
    chunk.broken.update(undecodable)
    return block_of(*convert(chunk, layout, first_habits(dialect)), 0)
