"""Reading only those rows of a file or a folder that a stream has not read before, under any name.

Bytes that are as they were show at once where to go on. Any other file is compared, row by row, with the
signatures of those read before.
"""

from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from densetide.io.folders import refuse_rewritten
from densetide.io.follow import first_number, follow_rows, without_first
from densetide.io.formats import is_table, table_checksum, table_files
from densetide.io.prefixes import Position, begins_with, count_rows, keeps_an_end, rows_read_of_tables
from densetide.io.rows import Block, Dialect, Layout
from densetide.io.signature import BAD, Signature, compare, find_end, hash_rows
from densetide.io.source import Source

_COMPARED_IN_FULL = 1000  # files; of older ones only the digest is kept, which does not reveal an edit


class LastRowGrewError(Exception):
    """More was written to a last record that had been read without its end."""

    def __init__(self, *, rows_changed: bool) -> None:
        self.rows_changed = rows_changed


@dataclass(frozen=True, eq=False)
class Progress:
    """How much of a file has been read."""

    path: str
    signature: Signature = field(default_factory=Signature)
    position: Position = field(default_factory=dict)  # empty if the rows end inside a block
    settled: "Progress | None" = None  # before the last record, if that may yet grow
    is_whole: bool = False  # read to its end

    @classmethod
    def from_facts(cls, facts: dict[str, Any]) -> "Progress":
        settled = facts["settled"] and cls.from_facts(facts["settled"])
        signature = Signature(**facts["signature"])
        return cls(facts["path"], signature, facts["position"], settled, facts["is_whole"])

    @property
    def rows(self) -> int:
        return self.signature.rows

    @property
    def key(self) -> str:
        return f"{self.rows}:{self.signature.digest}"


class Plan(NamedTuple):
    """Where the new rows of a file begin."""

    skip: int = 0
    known: Progress | None = None  # what the file goes on from
    same_bytes: bool = False  # so that the rows before need not be parsed


@dataclass
class KnownFiles:
    path: str
    layout: Layout
    dialect: Dialect
    known: list[Progress]  # oldest first
    #: Positions without a signature, by path, and when the state that holds them was saved.
    bare_positions: dict[str, Position]
    saved_at: float
    #: The user's word on how many rows of an edited file were read before.
    resume_after: int | None = None
    #: The ``key`` in the position of a block whose unended record the caller can still take back.
    retractable: str | None = None

    def __post_init__(self) -> None:
        self.is_continued = False  # some of the input was read before
        self._uncommitted: dict[str, tuple[Progress | None, Progress]] = {}  # what it replaces, and the new
        self._before_block = Progress("")
        self._block_hashes = np.empty(0, np.uint64)
        self._habits: dict[str, Any] | None = None

    def blocks(self) -> Generator[Block, None, None]:
        source = Source(self.path, self.dialect, following=True)
        if is_table(source):
            yield from self._table_blocks(Path(self.path))
        else:
            yield from self._read(Path(self.path), self._plan_text(source))

    def commit(self, unread: int = 0) -> None:
        """Count the blocks so far as read, but for some rows at the end of the latest."""
        changes, self._uncommitted = self._uncommitted, {}
        if unread:
            path = self._before_block.path
            part = Progress(path, self._before_block.signature.followed_by(self._block_hashes[:-unread]))
            self._uncommitted[path] = (part, changes[path][1])
            changes[path] = (changes[path][0], part)
        for old, new in changes.values():
            self.known = [*(each for each in self.known if each is not old), new]

    def remembered(self) -> list[Progress]:
        old = [
            replace(each, signature=Signature(each.rows, each.signature.digest))
            for each in self.known[:-_COMPARED_IN_FULL]
        ]
        return old + self.known[-_COMPARED_IN_FULL:]

    def _plan_text(self, source: Source) -> Plan:
        file = Path(self.path)
        here = [each for each in self.known if each.path == str(file.resolve())][-1:]
        if self._longest_prefix(source, here):
            return Plan(here[0].rows, here[0], same_bytes=True)
        # Rows alone would not tell an unended line that has grown from one that was edited.
        prefix = self._longest_prefix(source, self.known)
        plan = Plan(prefix.rows, prefix, same_bytes=True) if prefix else Plan()
        bare = [position for position in self.bare_positions.values() if position.get("offset")]
        for position, fits in zip(bare, begins_with(source, bare), strict=True):
            if fits and (rows := self._rows_before(file, position)) > plan.skip:
                plan = Plan(rows)
        position = self.bare_positions.get(str(file.resolve()), {})
        if (
            position.get("offset")
            and position["rows"]
            and not (here or plan.skip)
            and keeps_an_end(source, position)
        ):
            return Plan(self._ask(file, position["rows"]))
        return self._plan_by_rows(file, self.known, plan)

    def _longest_prefix(self, source: Source, candidates: list[Progress]) -> Progress | None:
        texts = [each for each in candidates if "checksum" in each.position]
        fits = begins_with(source, [each.position for each in texts])
        fitting = [each for each, fit in zip(texts, fits, strict=True) if fit]
        return max(fitting, key=lambda each: each.position["size"], default=None)

    def _rows_before(self, file: Path, position: Position) -> int:
        with closing(follow_rows(str(file), self.layout, self.dialect, position)) as blocks:
            return next(map(first_number, blocks), 0)

    def _table_blocks(self, path: Path) -> Iterator[Block]:
        """Two files of one folder are never the same file, however alike they are."""
        if path.is_dir():
            self.dialect = replace(self.dialect, format="parquet")
        files = table_files(path)
        refuse_rewritten(path, files, [each.path for each in self.known])
        unchanged = self._unchanged_tables(files)
        claimed = set(unchanged.values())
        others = [each for each in self.known if each not in claimed]
        bare_rows = self._bare_table_rows(path, files) if len(unchanged) < len(files) else {}
        for file in files:
            if known := unchanged.get(file):
                self._habits, self.is_continued = known.position["habits"], True
                if not known.is_whole:
                    yield from self._read(file, Plan(known.rows, known, same_bytes=True))
            else:
                plan = self._plan_by_rows(file, others, Plan(bare_rows.get(file, 0)))
                others = [each for each in others if each is not plan.known]
                yield from self._read(file, plan)

    def _unchanged_tables(self, files: list[Path]) -> dict[Path, Progress]:
        """What was read of each file whose bytes are known. Among equal files, its path decides."""
        by_checksum: dict[str, list[Progress]] = {}
        for each in self.known:
            if "table" in each.position:
                by_checksum.setdefault(each.position["table"], []).append(each)
        alike = {file: by_checksum.get(table_checksum(file), []) for file in files} if by_checksum else {}
        paths = {file: str(file.resolve()) for file in alike}
        moved = {file for file in alike if all(each.path != paths[file] for each in alike[file])}
        unchanged = {}
        for file in sorted(alike, key=lambda file: file in moved):
            if alike[file]:
                unchanged[file] = max(alike[file], key=lambda each: (each.path == paths[file], each.rows))
                alike[file].remove(unchanged[file])
        return unchanged

    def _bare_table_rows(self, path: Path, files: list[Path]) -> dict[Path, int]:
        read = rows_read_of_tables(files, [each for each in self.bare_positions.values() if "done" in each])
        position = self.bare_positions.get(str(path.resolve()))
        if read or not position or any(Path(each.path).is_relative_to(path.resolve()) for each in self.known):
            return read
        if len(files) == 1 or all(file.stat().st_mtime > self.saved_at for file in files):
            return read
        left = self._ask(path, position["rows"])  # some of its files were there, and others have changed
        for file in files:
            read[file] = min(left, count_rows(file))
            left -= read[file]
        return read

    def _plan_by_rows(self, file: Path, candidates: list[Progress], plan: Plan) -> Plan:
        """Improve on a plan that was made from bytes, or refuse a file that would repeat rows even so."""
        if not candidates:
            return plan
        found = compare(self._hashes(file), [each.signature for each in candidates])
        for index in found.continued:
            if candidates[index].rows > plan.skip:
                plan = Plan(candidates[index].rows, candidates[index])
        # Under its old name, a file that has lost most of its top is still known by its last rows.
        trimmed = [index for index in found.ends_found if candidates[index].path == str(file.resolve())]
        end, edited = plan.skip, None
        for index in sorted({*found.resembled, *trimmed} - {*found.continued}):
            other = candidates[index]
            if other is not plan.known and end < found.whole.rows:
                place = find_end(self._hashes(file), other.signature) or min(other.rows, found.whole.rows)
                if place > end:
                    end, edited = place, other
        if edited is None:
            return plan
        skip = self._ask(file, end, edited.path)
        return Plan(skip, edited if skip else None)

    def _hashes(self, file: Path) -> Iterator[np.ndarray]:
        with suppress(ValueError):  # it is raised again when the rows before it have been learned
            blocks = follow_rows(
                str(file), self.layout, self.dialect, resumable=False, known_habits=self._habits
            )
            yield from map(hash_rows, blocks)

    def _ask(self, file: Path, likely: int, read_as: str | None = None) -> int:
        """The user's answer, which serves for one file; or else the question."""
        answer, self.resume_after = self.resume_after, None
        if answer is not None:
            return answer
        name = "" if read_as in (None, str(file.resolve())) else f" (as {read_as})"
        raise ValueError(
            f"{file} holds rows that this state has already read{name}, but they have been edited, and a "
            "stream cannot take rows back. To go on after them and leave the edits unlearned, run once with "
            f"--resume-after {likely}; a corrected row can be added at the end. To learn the edits too, use a "
            "new --state and new outputs. If all of its rows are new, give --resume-after 0"
        )

    def _read(self, file: Path, plan: Plan) -> Iterator[Block]:
        path, known = str(file.resolve()), plan.known
        self.is_continued |= plan.skip > 0
        replaced = known if known and known.path == path else None
        progress = Progress(path)
        if known and plan.same_bytes:
            progress = replace(known.settled or known, path=path)
        unchecked = known if known and plan.same_bytes and known.settled else None
        start = progress.rows
        blocks = follow_rows(
            str(file), self.layout, self.dialect, progress.position, known_habits=self._habits
        )
        for block in blocks:
            if first_number(block) != progress.rows:
                raise ValueError(f"{file} was replaced while it was being opened; try again")
            hashes, before = hash_rows(block), progress
            if unchecked and unchecked.rows <= before.rows + len(hashes):
                if self._has_grown(unchecked, before.signature, hashes, block):
                    yield from self._read_grown(file, unchecked)
                    return
                unchecked = None
            settled = before if block.position.get("unended") else None
            progress = Progress(path, before.signature.followed_by(hashes), block.position, settled)
            self._habits = block.position["habits"]
            if progress.rows >= plan.skip and progress.rows:
                self._before_block, self._block_hashes = before, hashes
                self._note(replaced, progress)
                replaced = progress
                block.position = block.position | {"key": progress.key}
                yield without_first(block, plan.skip - before.rows)
        if unchecked and unchecked.rows > progress.rows:  # lines that seemed rows are one quoted cell
            yield from self._read_grown(file, unchecked)
        elif progress.rows < plan.skip:
            raise ValueError(
                f"{file} has only {progress.rows:,} rows, so it cannot go on after {plan.skip:,}"
            )
        elif progress.rows > start or plan.same_bytes:
            self._note(replaced, replace(progress, is_whole=True))

    def _note(self, replaced: Progress | None, progress: Progress) -> None:
        waiting = self._uncommitted.get(progress.path)
        self._uncommitted[progress.path] = (waiting[0] if waiting else replaced, progress)

    def _has_grown(self, known: Progress, before: Signature, hashes: np.ndarray, block: Block) -> bool:
        """Whether the rows of an unended record, which end in this block, now read differently."""
        if before.digest_with(hashes[: known.rows - before.rows]) != known.signature.digest:
            return True
        still_open = block.position.get("unended") and before.rows < known.rows < before.rows + len(hashes)
        if still_open and known.key == self.retractable:
            raise LastRowGrewError(rows_changed=False)  # so that it can still be taken back as a whole
        return False

    def _read_grown(self, file: Path, known: Progress) -> Iterator[Block]:
        if known.key == self.retractable:
            raise LastRowGrewError(rows_changed=True)
        assert known.settled is not None
        was_learned = any(row != BAD for row in known.signature.last[known.settled.rows - known.rows :])
        skip = self._ask(file, known.rows, known.path) if was_learned else known.settled.rows
        return self._read(file, Plan(skip, known))
