"""Where a stream's rows come from, a file, a pipe or Kafka, and how a state notes the place reached."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from densetide.io import Block, Dialect, Layout, follow_rows
from densetide.io.known_files import KnownFiles
from densetide.model.stream import Journal


@dataclass
class Source:
    """A pipe, or a file that no state will resume."""

    name: str
    layout: Layout
    dialect: Dialect

    #: Whether its place can be noted only between blocks.
    keeps_blocks_whole = False

    @property
    def is_file(self) -> bool:
        return self.name != "-" and (Path(self.name).is_file() or Path(self.name).is_dir())

    @property
    def is_continued(self) -> bool:
        """Whether it goes on from an earlier run. A file knows this once a block has been read."""
        return False

    def blocks(self, resume: dict[str, Any] | None) -> Generator[Block, None, None]:
        """From a block's position, or from the start."""
        return follow_rows(self.name, self.layout, self.dialect, resume, resumable=resume is not None)

    def new_blocks(self) -> Generator[Block, None, None]:
        """Those that the state has not read."""
        return self.blocks(None)

    def commit(self, unread: int = 0) -> bool:
        """Count the blocks so far as read, but for some rows at their end. True if the place has moved."""
        return False

    def note_place(self, journal: Journal) -> None:
        """Put what was committed into the journal."""

    def will_repeat(self, rows: int) -> bool:
        """Whether it goes on from an earlier run, with at least so many rows that are known to be waiting."""
        return False


@dataclass
class _Files(Source):
    files: KnownFiles

    @property
    def is_continued(self) -> bool:
        return self.files.is_continued

    def new_blocks(self) -> Generator[Block, None, None]:
        return self.files.blocks()

    def commit(self, unread: int = 0) -> bool:
        self.files.commit(unread)
        return False  # the rows that moved it say so

    def note_place(self, journal: Journal) -> None:
        journal.files = self.files.remembered()

    def will_repeat(self, rows: int) -> bool:
        files = replace(self.files)
        for block in files.blocks():
            if (rows := rows - len(block.rows)) <= 0:
                return files.is_continued
        return False


@dataclass
class _Topic(Source):
    config: str | None
    key: str
    committed: dict[str, Any] | None

    keeps_blocks_whole = True

    def __post_init__(self) -> None:
        self._latest = self.committed
        self._was_read = self.committed is not None

    @property
    def is_continued(self) -> bool:
        return self._was_read

    def blocks(self, resume: dict[str, Any] | None) -> Generator[Block, None, None]:
        from densetide.io.kafka import follow_topic

        return follow_topic(self.name, self.layout, self.dialect, resume, self.config)

    def new_blocks(self) -> Generator[Block, None, None]:
        with closing(self.blocks(self.committed)) as blocks:
            for block in blocks:
                self._latest = block.position
                yield block

    def commit(self, unread: int = 0) -> bool:
        has_moved = self._latest != self.committed
        self.committed = self._latest
        return has_moved

    def note_place(self, journal: Journal) -> None:
        if self.committed:
            journal.positions = journal.positions | {self.key: self.committed}

    def will_repeat(self, rows: int) -> bool:
        return self._was_read


def open_topic(url: str, layout: Layout, dialect: Dialect, journal: Journal, config: str | None) -> Source:
    from densetide.io.kafka import topic_key

    key = topic_key(url)
    return _Topic(url, layout, dialect, config, key, journal.positions.get(key))


def open_files(
    source: Source, state: Path, journal: Journal, resume_after: int | None, retractable: str | None
) -> Source:
    """A file or a folder, less the rows that the journal has as read. See ``KnownFiles``."""
    files = KnownFiles(
        source.name,
        source.layout,
        source.dialect,
        known=list(journal.files),
        bare_positions=journal.positions,
        saved_at=state.stat().st_mtime if state.exists() else 0.0,
        resume_after=resume_after,
        retractable=retractable,
    )
    return _Files(source.name, source.layout, source.dialect, files)
