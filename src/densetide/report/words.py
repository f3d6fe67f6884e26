"""Numbers and events, as the page spells them."""

from collections.abc import Sequence

_NAMED = 4


def number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:,.6g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def shortened(text: str, length: int) -> str:
    """Cut in the middle, as long ids tend to differ at one end."""
    return text if len(text) <= length else f"{text[: length // 2]}…{text[-length // 2 + 1 :]}"


def deed(kind: str, cluster: int, others: Sequence[int]) -> str:
    named = ", ".join(f"#{other}" for other in others[:_NAMED]) + " and more" * (len(others) > _NAMED)
    what = {"born": "was born", "died": "died", "merged": f"took in {named}", "split": f"split off {named}"}
    return f"#{cluster} {what[kind]}"
