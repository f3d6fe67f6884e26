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


def plot(model: Any, changes: Any = None, saved: Any = None) -> Page:
    """A model's clusters now. The arguments are those of ``subjects.subject_of``."""
    import_extra("bokeh", "report")
    from densetide.report.page import render
    from densetide.report.subjects import subject_of

    return Page(render(subject_of(model, changes, saved)))


def write_page(model: Any, path: str | os.PathLike[str]) -> None:
    """Of a stored model, exact or stream."""
    plot(model).save(path)
