"""The commands that show a model of either engine: info and report."""

import os
from pathlib import Path

from densetide.commands.opening import Location, local_path, open_model, stream_in
from densetide.jobs.paths import check_paths, write_report
from densetide.jobs.stream_summary import StreamInfo, standing_of
from densetide.jobs.summary import Info, info_of


def info(model: Location, table: str | None = None) -> Info | StreamInfo:
    """What a model holds, and the settings that it was made with."""
    if stream := stream_in(model, table):
        return StreamInfo(**standing_of(stream), format=stream.format, bytes=Path(model).stat().st_size)
    with open_model(model, table) as opened:
        return info_of(opened)


def report(model: Location, out: Location, table: str | None = None) -> None:
    """Draw a model's clusters and their history, as one web page."""
    if not (path := os.fspath(out)):
        raise ValueError("give --out a file name, such as clusters.html")
    check_paths(local_path(model, table), [], [], path)
    if stream := stream_in(model, table):
        return write_report(stream, path)
    with open_model(model, table) as opened:
        return write_report(opened, path)
