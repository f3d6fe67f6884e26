"""Where a stream's rows come from and where its results go: files, pipes or Kafka."""

from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from densetide.io import Block, Dialect, Layout, TableAppender, follow_rows


class Source(NamedTuple):
    blocks: Callable[[dict[str, Any] | None], Any]  # from a saved position, or from the start
    key: str | None  # under which positions are saved; None for a pipe
    is_file: bool


def open_source(name: str, layout: Layout, dialect: Dialect, kafka_config: str | None) -> Source:
    if name.startswith("kafka://"):
        from densetide.io.kafka import follow_topic, topic_key

        return Source(
            lambda resume: follow_topic(name, layout, dialect, resume, kafka_config), topic_key(name), False
        )

    def blocks(resume: dict[str, Any] | None) -> Generator[Block, None, None]:
        yield from follow_rows(name, layout, dialect, resume)

    is_file = name != "-" and (Path(name).is_file() or Path(name).is_dir())
    return Source(blocks, str(Path(name).resolve()) if is_file else None, is_file)


def open_sink(name: str, schema: pa.Schema, resume: dict[str, Any] | None, kafka_config: str | None) -> Any:
    """A context manager with ``write(table)`` and ``checkpoint()``."""
    if name.startswith("kafka://"):
        from densetide.io.kafka import TopicAppender

        return TopicAppender(name, kafka_config)
    return TableAppender(name, schema, resume)
