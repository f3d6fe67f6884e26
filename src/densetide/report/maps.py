"""The zoomable plots: rows, leaders, and the three views of a refresh.

Users' text goes only into data columns, hover captions and ``PlainText``: never into a field name, a
tooltip's template or a plain label, which Bokeh would read as a reference, HTML or TeX.
"""

from typing import Any

import numpy as np
from bokeh.layouts import gridplot
from bokeh.models import (
    BoxZoomTool,
    ColumnDataSource,
    CustomJSHover,
    CustomJSTickFormatter,
    HoverTool,
    PlainText,
    WheelZoomTool,
)
from bokeh.transform import linear_cmap

from densetide.report.colours import INK, PALETTE, shades
from densetide.report.plane import Plane, first_view
from densetide.report.style import FONT, add_legend, chart
from densetide.report.subjects import Dots, Refresh

_NAMED_CLUSTERS = 14
_WRAPPED = "{0} - 360 * Math.round({0} / 360)"
_HOVER_FORMATS = {
    "cluster": "return value < 0 ? 'noise' : '#' + value",
    "number": "return String(+value.toPrecision(7))",
    "exact": "return String(+value.toPrecision(12))",
    "longitude": f"return String(+({_WRAPPED.format('value')}).toFixed(6))",
}


class Map:
    def __init__(
        self, plane: Plane, names: list[str], corners: np.ndarray, height: int, **options: Any
    ) -> None:
        self.plane, self.names, self.corners = plane, names, corners
        width, tall = corners[1] - corners[0]
        even = bool(plane.is_map or (plane.is_even and width / 8 < tall < width * 8))
        squeeze = max(np.cos(np.radians(corners[:, 1].mean())), 0.05) if plane.is_map else 1
        wheel = WheelZoomTool(zoom_on_axis=not even)
        self.plot = plot = chart(
            height,
            tools=["pan", wheel, BoxZoomTool(match_aspect=even), "reset", "save"],
            active_scroll=wheel,
            match_aspect=even,
            aspect_scale=squeeze,
            output_backend="webgl",
            **options,
        )
        # Only automatic ranges keep the aspect as the window resizes, so they follow two unseen corners.
        anchor = plot.scatter(corners[:, 0], corners[:, 1], alpha=0)
        for span in (plot.x_range, plot.y_range):
            span.renderers, span.range_padding = [anchor], 0.07
        plot.xaxis.axis_label, plot.yaxis.axis_label = (PlainText(text=name or "") for name in plane.axes)
        plot.yaxis.visible = plot.ygrid.visible = plane.axes[1] is not None
        if plane.is_map:
            plot.xaxis.formatter = CustomJSTickFormatter(
                code=f"return +({_WRAPPED.format('tick')}).toFixed(6) + '°'"
            )
            plot.yaxis.formatter = CustomJSTickFormatter(
                code="return Math.abs(tick) > 90 ? '' : +tick.toFixed(6) + '°'"
            )

    def draw(self, dots: Dots, size: float | np.ndarray, hover: str | None = "Cluster", **look: Any) -> Any:
        order = np.argsort(dots.labels >= 0, kind="stable")  # noise lies beneath
        x, y = self.plane.place(dots.coordinates).T
        columns = {"x": x, "y": y, "cluster": dots.labels.astype(np.int32), "shade": shades(dots.labels)}
        if isinstance(size, np.ndarray):
            columns["size"] = size.astype(np.float32)
        tool = self._hover(dots, hover, columns) if hover else None
        colours = linear_cmap("shade", PALETTE, -0.5, len(PALETTE) - 0.5)
        look = {"fill_color": colours, "line_color": colours, "line_width": 0, "fill_alpha": 0.8} | look
        source = ColumnDataSource({name: column[order] for name, column in columns.items()})
        renderer = self.plot.scatter(
            size="size" if "size" in columns else size, x="x", y="y", source=source, **look
        )
        if tool:
            tool.renderers = [renderer]
            self.plot.add_tools(tool)
        return renderer

    def _hover(self, dots: Dots, caption: str, columns: dict[str, np.ndarray]) -> HoverTool:
        """Adds to ``columns`` what the hover reads."""
        lines: list[tuple[str, str, str | None]] = [(caption, "cluster", "cluster")]
        details = list(dots.details.items())
        if self.plane.is_projected and details:
            limit = np.finfo(np.float32).max
            values = dots.coordinates[:, self.plane.columns].clip(-limit, limit).astype(np.float32)
            details += zip([self.names[axis] for axis in self.plane.columns], values.T, strict=True)
        for at, (name, values) in enumerate(details):
            columns[f"detail{at}"] = values
            lines.append((name, f"detail{at}", "number" if values.dtype.kind == "f" else None))
        if self.plane.is_map:
            lines += [(self.names[0], "y", "exact"), (self.names[1], "x", "longitude")]
        elif not self.plane.is_projected:
            lines += [(name, axis, "exact") for name, axis in zip(self.names, "xy", strict=False)]
        return HoverTool(
            tooltips=[(name, f"@{field}{'{custom}' if kind else ''}") for name, field, kind in lines],
            formatters={
                f"@{field}": CustomJSHover(code=_HOVER_FORMATS[kind]) for _, field, kind in lines if kind
            },
            limit=1,
            visible=False,
        )

    def name_clusters(self, dots: Dots, largest: np.ndarray) -> None:
        """Write the largest clusters' ids on them, where there is room."""
        names: list[str] = []
        places, spots = self.plane.place(dots.coordinates), np.empty((0, 2))
        room = (self.corners[1] - self.corners[0]) * [0.07, 0.045]
        for label in largest[:_NAMED_CLUSTERS]:
            if len(members := places[dots.labels == label]):
                spot = members[(np.abs(members - np.median(members, axis=0)) / room).sum(axis=1).argmin()]
                if (np.abs(spots - spot) > room).any(axis=1).all():
                    spots, names = np.vstack([spots, spot]), [*names, f"#{label}"]
        self.plot.text(
            *spots.T,
            text=names,
            x_offset=9,
            y_offset=-9,
            text_font={"value": FONT},
            text_font_size="11px",
            text_color=INK,
            background_fill_color="white",
            background_fill_alpha=0.8,
            padding=2,
            border_radius=3,
        )


def dot_size(count: int) -> float:
    return float(np.clip(60 / max(count, 1) ** 0.29, 2.5, 9))


def draw_leaders(canvas: Map, minis: Dots, micros: Dots) -> None:
    """One scale for both kinds: area grows with weight, above a size that can still be seen."""
    heaviest, largest = micros.details["Weight"].max() or 1, np.clip(5 * dot_size(len(minis.labels)), 14, 40)
    small, large = (largest * np.sqrt(dots.details["Weight"] / heaviest) for dots in (minis, micros))
    rings = canvas.draw(micros, 5 + large, "Micro leader in", fill_alpha=0.06, line_width=1, line_alpha=0.55)
    dots = canvas.draw(minis, 2.5 + small, "Mini-micro leader in", fill_alpha=0.75)
    add_legend(canvas.plot, {"micro leaders": rings, "mini-micro leaders": dots})
    for item, drawn in zip(canvas.plot.legend.items, (micros, minis), strict=True):
        item.index = len(drawn.labels) - 1


def refresh_views(plane: Plane, names: list[str], refresh: Refresh) -> Any:
    """Three plots that pan and zoom together."""
    corners = first_view(plane.place(refresh.merged.coordinates), refresh.merged.labels)
    first = Map(plane, names, corners, 400)
    shared = {"x_range": first.plot.x_range, "y_range": first.plot.y_range}
    second, third = (Map(plane, names, corners, 400, **shared) for _ in range(2))
    size, batch = 0.75 * dot_size(len(refresh.merged.labels)), refresh.batch
    first.draw(refresh.old, size)
    second.draw(refresh.old, size, None, fill_color="#e6eaef")
    meeting = Dots(batch.coordinates[refresh.intersects], batch.labels[refresh.intersects])
    rings = second.draw(meeting, size + 3.5, None, fill_color=INK, fill_alpha=1)
    batch.details = {"Intersection point": np.where(refresh.intersects, "yes", "no")}
    second.draw(batch, size + 1, "Cluster within the batch", fill_alpha=1)
    add_legend(second.plot, {"intersection points": rings}, "center")
    third.draw(refresh.merged, size)
    plots = [view.plot for view in (first, second, third)]
    for plot in plots:
        plot.axis.axis_label = None
        plot.xaxis.ticker.desired_num_ticks = 4
    return gridplot(
        [plots], sizing_mode="stretch_width", toolbar_location="right", toolbar_options={"logo": None}
    )
