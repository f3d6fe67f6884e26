"""What to try, when a result looks like a poor choice of settings."""

from densetide.exact.engine import ExactEngine
from densetide.stream.engine import StreamEngine


def table_advice(engine: ExactEngine) -> list[str]:
    return []


def stream_advice(engine: StreamEngine) -> list[str]:
    return []
