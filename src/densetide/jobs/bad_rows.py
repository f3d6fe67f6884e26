"""A stream's bad rows: a few are named, and too many in a row stop it."""

from collections.abc import Callable
from dataclasses import dataclass

_NAMED = 20
_IN_A_ROW = 1000
_WITH_NONE_AFTER = 100  # at the end of the input, or before a live one has had a good row
_MOST_OF_A_RUN = 10  # at the end of the input, if they are no fewer than the run's good rows


@dataclass
class BadRows:
    complain: Callable[[str], None]
    limit: int | None  # of bad rows in a row, if the user gave one
    count: int = 0
    streak: int = 0  # since the last good row
    good: int = 0
    _first_of_streak: str = ""

    def report(self, problems: list[str]) -> None:
        """After the first few, one is named each time that the count has grown tenfold."""
        for problem in problems:
            self.count += 1
            if self.count <= _NAMED:
                self.complain(problem)
            elif self.count == _NAMED + 1:
                self.complain("more bad rows, which are counted but not all listed")
            elif str(self.count).rstrip("0") == "1":
                self.complain(f"{self.count:,} bad rows so far, the latest: {problem}")

    def extend_streak(self, trailing: list[str], *, good: int) -> None:
        """``trailing`` are the problems of a block's rows after its last good one."""
        self.good += good
        if good:
            self.streak = 0
        if trailing and not self.streak:
            self._first_of_streak = trailing[0]
        self.streak += len(trailing)

    def check(self, *, is_live: bool) -> None:
        self._allow(_WITH_NONE_AFTER if is_live and not self.good else _IN_A_ROW)

    def check_at_end(self, *, is_continued: bool) -> None:
        """One bad row may be all that came since the last run, but not all that an input ever had."""
        if self.good or is_continued:
            self._allow(min(_WITH_NONE_AFTER, max(_MOST_OF_A_RUN, self.good)))
        else:
            self._allow(1)

    def _allow(self, too_many: int) -> None:
        if self.streak >= (too_many if self.limit is None else self.limit + 1):
            which = "the last" if self.good else "all"
            rows = (
                "the only row is"
                if self.streak == 1 and not self.good
                else f"{which} {self.streak:,} rows are"
            )
            raise ValueError(
                f"{rows} bad, starting with {self._first_of_streak}. Correct the rows or the options and run "
                "again: they do not count as read. To pass over them, raise --max-bad-rows"
            )
