"""When an incremental step would cost more than clustering afresh.

Work is counted in *scans*, tests of one row against one leaf or node. A count, unlike a clock, makes
the same choice on every run.
"""

from densetide.exact.ledger import Ledger

_OVERHEAD = 8  # scans that packing and labelling are worth, for each row


class TooCostlyError(Exception):
    """The batch is better served by clustering afresh. The engine undoes it and does that."""


def affordable_rows(n_rows: int) -> int:
    """The size of batch at which clustering afresh is the faster way, even if each row is cheap."""
    return 128 + n_rows // 24


def scan_budget(n_rows: int, effort: float) -> int:
    """What a batch may spend: about half a fit, given the scans for each row that the last one took."""
    return 50_000 + int(n_rows * (_OVERHEAD + effort) / 3)


def check_budget(ledger: Ledger) -> None:
    if ledger.tally["budget"][0] <= 0:
        raise TooCostlyError
