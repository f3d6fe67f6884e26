"""Checks on a command's paths, made before any work, and the optional report."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from densetide.core.errors import import_extra
from densetide.io import check_outputs
from densetide.io.writer import output_format
from densetide.model.model import Model

if TYPE_CHECKING:
    from densetide.model.stream import StoredStream


def check_paths(
    state: str | None, inputs: Sequence[str | None], tables: Sequence[str | None], report: str | None
) -> None:
    if report and not report.lower().endswith((".html", ".htm")):
        raise ValueError(f"{report}: a report is a web page, so end its name in .html")
    check_outputs([*tables, report], [*inputs, state])
    for path in filter(None, tables):
        output_format(path)
    if state and any(
        path and path != "-" and Path(path).resolve() == Path(state).resolve() for path in inputs
    ):
        raise ValueError(f"{state} is both an input and the state; give --state its own path")
    if report:
        import_extra("bokeh", "report")


def write_report(model: "Model | StoredStream", path: str) -> None:
    from densetide.report import write_page

    write_page(model, path)
