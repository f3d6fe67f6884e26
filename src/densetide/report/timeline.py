"""The clusters' sizes over time, and their births, merges, splits and deaths."""

from typing import Any

import numpy as np
from bokeh.layouts import column
from bokeh.models import ColumnDataSource, HoverTool, NumeralTickFormatter

from densetide.core.events import KINDS
from densetide.model.checkpoints import Checkpoint
from densetide.report.colours import INK, colour
from densetide.report.style import add_legend, chart
from densetide.report.subjects import Subject
from densetide.report.words import deed, number

_LINES = 20
_MARKERS = dict(zip(KINDS, ("triangle", "x", "circle", "diamond"), strict=True))
_EVENT_COLOURS = dict(zip(KINDS, ("#1fa568", "#8693a1", "#2a6fdb", "#f28e1c"), strict=True))


def timeline(subject: Subject) -> Any:
    """None until there are two runs to compare."""
    runs = subject.history
    if len(runs) < 2 or not any(run.sizes for run in runs):
        return None
    sizes = _sizes(subject, runs)
    events = _event_counts(subject, runs[1:], sizes.x_range)
    for plot in (sizes, events):
        plot.min_border_left, plot.min_border_right = 70, 40
        plot.xaxis.formatter = NumeralTickFormatter(format="0,0")
        plot.yaxis.formatter = NumeralTickFormatter(format="0,0.[00]")
        plot.xaxis.ticker.min_interval = 1
    return column(sizes, events, sizing_mode="stretch_width")


def _sizes(subject: Subject, runs: list[Checkpoint]) -> Any:
    """A line for each of the clusters that grew largest. It breaks where a run did not note its cluster."""
    plot = chart(340, y_axis_type="log", y_axis_label=subject.measure, tools="xpan,box_zoom,reset,save")
    times, noted = np.array([run.at for run in runs], float), [run.sizes for run in runs]
    peaks = dict(sorted((pair for sizes in noted for pair in sizes.items()), key=lambda pair: pair[1]))
    # Clusters that merged or split come first: they are what a reader looks for.
    reshaped = {event.cluster for run in runs for event in run.events if event.kind in ("merged", "split")}
    shown = sorted(peaks, key=lambda cluster: -peaks[cluster] * (2 if cluster in reshaped else 1))[:_LINES]
    lines = [np.array([sizes.get(cluster) or np.nan for sizes in noted], float) for cluster in shown]
    plot.multi_line([times] * len(shown), lines, color=list(map(colour, shown)), line_width=1.8, alpha=0.85)
    points = [
        (run, cluster, sizes[cluster], f"#{cluster}")
        for run, sizes in zip(runs, noted, strict=True)
        for cluster in shown
        if cluster in sizes
    ]
    hovered = [
        plot.scatter("at", "size", source=_marks(points), color="colour", size=4 if len(runs) < 50 else 2)
    ]
    markers = {}
    for kind, marker in _MARKERS.items():
        happened = [
            (run, cluster, size, deed(kind, cluster, others))
            for run in runs
            for named, cluster, others, size in run.events
            if named == kind and cluster in shown
        ]
        if happened:
            look = {"marker": marker, "fill_color": "colour", "line_color": INK, "line_width": 1}
            size = (11 if len(runs) < 50 else 8) - 2 * (marker in ("circle", "x"))
            markers[kind] = plot.scatter("at", "size", source=_marks(happened), size=size, **look)
    tips = [
        ("Cluster", "@what"),
        (subject.measure, "@spelled"),
        (subject.clock, "@at{0,0}"),
        ("Run at", "@time"),
    ]
    plot.add_tools(
        HoverTool(renderers=hovered + list(markers.values()), tooltips=tips, limit=3, visible=False)
    )
    add_legend(plot, markers)
    return plot


def _marks(marks: list[tuple[Checkpoint, int, float, str]]) -> ColumnDataSource:
    runs, clusters, sizes, texts = zip(*marks, strict=True)
    columns = {
        "at": [run.at for run in runs],
        "time": [f"{run.time:%Y-%m-%d %H:%M:%S} UTC" if run.time else "" for run in runs],
        "size": sizes,
        "spelled": [number(round(size, 1)) for size in sizes],
        "colour": list(map(colour, clusters)),
        "what": texts,
    }
    return ColumnDataSource(columns)


def _event_counts(subject: Subject, runs: list[Checkpoint], times: Any) -> Any:
    """Every cluster's events. The first run is left out, since all its clusters are born."""
    plot = chart(
        190, x_range=times, x_axis_label=subject.clock, y_axis_label="Events", tools="", toolbar_location=None
    )
    at = np.array([run.at for run in subject.history], float)
    counts = {kind: [run.counts[kind] for run in runs] for kind in KINDS}
    width = np.minimum(0.7 * np.diff(at), np.ptp(at) / 25)
    source = ColumnDataSource(
        {"at": at[1:], "width": width, "clusters": [run.clusters for run in runs]} | counts
    )
    bars = plot.vbar_stack(
        KINDS, x="at", width="width", color=list(_EVENT_COLOURS.values()), line_width=0, source=source
    )
    tips = [
        (subject.clock, "@at{0,0}"),
        ("Clusters", "@clusters{0,0}"),
        *((kind, f"@{kind}") for kind in KINDS),
    ]
    plot.add_tools(HoverTool(renderers=bars, tooltips=tips))
    plot.y_range.start, plot.yaxis.ticker.min_interval, plot.yaxis.ticker.desired_num_ticks = 0, 1, 3
    add_legend(plot, dict(zip(KINDS, bars, strict=True)))
    return plot
