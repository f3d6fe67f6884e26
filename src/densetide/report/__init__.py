"""One self-contained page for either engine. Bokeh loads only when a page is drawn."""

import html
import os
from dataclasses import dataclass, field
from typing import Any

from densetide.core.errors import import_extra
from densetide.core.files import replacing


@dataclass(frozen=True)
class Page:
    """A report. It displays in a notebook, and ``save`` writes it to a file."""

    html: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as file:
            file.write(self.html.encode(errors="replace"))

    def _repr_html_(self) -> str:
        """A frame keeps the page's styles and its copy of Bokeh apart from the notebook's."""
        return (
            '<iframe title="densetide report" sandbox="allow-scripts allow-downloads" '
            f'style="width:100%;height:900px;border:0" srcdoc="{html.escape(self.html)}"></iframe>'
        )


def plot(engine: Any, changes: Any = None) -> Page:
    """The engine's clusters now. Given the latest batch's ``Changes``, also that batch's three views."""
    import_extra("bokeh", "report")
    from densetide.report.page import render
    from densetide.report.subjects import subject_of

    return Page(render(subject_of(engine, changes)))


def write_page(model: Any, path: str | os.PathLike[str]) -> None:
    """Of an exact model with its runs, or of a stream engine."""
    plot(model).save(path)
