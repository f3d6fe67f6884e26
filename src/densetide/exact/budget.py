"""When an incremental step would cost more than clustering afresh."""

from densetide.exact.ledger import Ledger


class TooCostlyError(Exception):
    """The batch is better served by clustering afresh. The engine undoes it and does that."""


def affordable_rows(n_rows: int) -> int:
    """The size of batch at which clustering afresh becomes the faster way."""
    return 128 + n_rows // 16


def search_budget(n_rows: int) -> int:
    """How many steps a batch may spend on searches for splits, and on new parts: about half a fit."""
    return 1024 + n_rows // 8


def check_budget(ledger: Ledger) -> None:
    if ledger.tally["budget"][0] <= 0:
        raise TooCostlyError
