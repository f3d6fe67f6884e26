"""The look that all the charts share."""

from typing import Any

from bokeh.models import Legend  # type: ignore[attr-defined]
from bokeh.plotting import figure

from densetide.report.colours import FAINT, MUTED

FONT = "system-ui, sans-serif"


def chart(height: int, **options: Any) -> Any:
    plot: Any = figure(
        height=height, min_width=200, sizing_mode="stretch_width", outline_line_color=FAINT, **options
    )
    plot.toolbar.logo = None
    plot.grid.grid_line_color = "#f1f4f7"
    axes = plot.axis
    axes.axis_line_color = axes.minor_tick_line_color = axes.major_tick_line_color = None
    axes.major_label_text_color = axes.axis_label_text_color = MUTED
    axes.major_label_text_font = axes.axis_label_text_font = FONT
    axes.axis_label_text_font_style, axes.axis_label_text_font_size = "normal", "12px"
    return plot


def add_legend(plot: Any, items: dict[str, Any], place: Any = "above") -> None:
    """A click on an entry hides its renderer."""
    legend = Legend(
        items=[(name, [renderer]) for name, renderer in items.items()],
        orientation="horizontal",
        location="top_left",
        click_policy="hide",
        border_line_color=None,
        label_text_font=FONT,
        label_text_font_size="12px",
        label_text_color=MUTED,
        spacing=14,
        margin=4,
        padding=2,
    )
    plot.add_layout(legend, place)
