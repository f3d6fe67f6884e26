"""Put the plots, the table and their captions into one HTML file that needs nothing else."""

from pathlib import Path
from typing import Any

import numpy as np
from bokeh.core.types import ID
from bokeh.embed import json_item
from bokeh.resources import Resources
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from densetide.report.colours import colour
from densetide.report.maps import Map, dot_size, draw_leaders, refresh_views
from densetide.report.plane import Plane, bounds, first_view, plane_for
from densetide.report.subjects import Subject
from densetide.report.timeline import timeline
from densetide.report.words import counted, deed, number

_TABLE_ROWS, _EVENTS, _NAMED_COLUMNS = 1000, 8, 6

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"), autoescape=True, undefined=StrictUndefined
)
_TEMPLATES.filters.update(number=number, counted=counted, colour=colour)
# Keys stay unsorted, because Bokeh defines each model before it refers to it.
_TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def render(subject: Subject) -> str:
    charts, content = {"timeline": timeline(subject)}, {}
    if len(subject.dots.labels):
        plane = plane_for(subject.space, subject.columns, subject.dots.coordinates, subject.dots.labels)
        places, largest = plane.place(subject.dots.coordinates), np.argsort(-subject.sizes, kind="stable")
        corners = first_view(places, subject.dots.labels)
        charts["map"] = _main_map(subject, plane, corners, subject.clusters["id"][largest])
        charts["views"] = subject.refresh and refresh_views(plane, subject.columns, subject.refresh)
        content = {
            "plane": plane,
            "outside": int(((places < corners[0]) | (places > corners[1])).any(axis=1).sum()),
            "everything": bounds(places).tolist(),
            "table": _table(subject, plane, places, largest[:_TABLE_ROWS]),
        }
    more = len(subject.columns) - _NAMED_COLUMNS
    return _TEMPLATES.get_template("page.html").render(
        subject=subject,
        title=", ".join(subject.columns[:_NAMED_COLUMNS]) + (f" and {more:,} more" if more > 0 else ""),
        settings={
            name: number(value) if isinstance(value, float) else value
            for name, value in subject.settings.items()
            if value is not None
        },
        events=[(event, deed(*event[:3])) for event in subject.events.largest(_EVENTS)],
        charts={name: json_item(chart, ID(name)) for name, chart in charts.items() if chart},
        bokeh=Resources(mode="inline", components=["bokeh", "bokeh-gl"], log_level="warn").render_js(),
        **content,
    )


def _main_map(subject: Subject, plane: Plane, corners: np.ndarray, largest: np.ndarray) -> Any:
    canvas = Map(plane, subject.columns, corners, 600 if plane.axes[1] else 280, name="map")
    if subject.micros:
        draw_leaders(canvas, subject.dots, subject.micros)
    else:
        canvas.draw(subject.dots, dot_size(len(subject.dots.labels)))
    canvas.name_clusters(subject.dots, largest)
    return canvas.plot


def _table(subject: Subject, plane: Plane, places: np.ndarray, rows: np.ndarray) -> list[dict[str, Any]]:
    """``box`` is around the cluster's drawn dots: where a click on its row zooms to."""
    clusters, total, table = subject.clusters, subject.sizes.sum() or 1, []
    for row in rows:
        members = places[subject.dots.labels == clusters["id"][row]]
        table.append(
            {
                "id": clusters["id"][row].item(),
                "size": round(subject.sizes[row].item(), 1),
                "share": float(subject.sizes[row] / total),
                "born": clusters["born"][row].item(),
                "centre": clusters["centre"][row, plane.columns].tolist(),
                "box": bounds(members).tolist() if len(members) else None,
            }
        )
    return table
