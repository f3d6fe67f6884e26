"""A tour of both engines on a generated earthquake-like catalogue."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from densetide.core.table import Table
from densetide.datasets import earthquake_nights
from densetide.io import write_table
from densetide.jobs.options import RowOptions
from densetide.jobs.refresh import Refresh, refresh
from densetide.jobs.stream import Stream, follow
from densetide.jobs.stream_setup import StreamOptions
from densetide.jobs.summary import describe_refresh, describe_stream
from densetide.jobs.table import ModelOptions

_MARK = ".densetide-demo"
_PLACES = {"id": "id", "lat": "latitude", "lon": "longitude"}


def demo(out: Path) -> Iterator[str]:
    """Write the files that a user would have, run the real commands on them, and narrate."""
    out = (
        out / "densetide-demo" if out.is_dir() and any(out.iterdir()) and not (out / _MARK).exists() else out
    )
    if out.exists() and any(out.iterdir()) and not (out / _MARK).exists():
        raise ValueError(f"{out} holds other files; give --out a new folder")
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARK).touch()
    for name in ("quakes.state", "stream.state"):
        (out / name).unlink(missing_ok=True)
    drawing, nights = find_spec("bokeh") is not None, list(earthquake_nights())

    yield "The catalogue below is generated. It imitates earthquakes along faults, and is not real data."
    for number, night in enumerate(nights):
        log = {
            "op": np.repeat(["upsert", "delete"], [len(night.ids), len(night.withdrawn)]),
            "id": np.append(night.ids, night.withdrawn),
        } | _coordinates(np.vstack([night.places, np.zeros((len(night.withdrawn), 2))]))
        path, state = str(out / f"night-{number}.csv"), str(out / "quakes.state")
        write_table(Table(log).to_arrow(), path)
        settings = " --id id --op op --lat latitude --lon longitude --eps 2km --min-samples 10" * (
            number == 0
        )
        yield f"\n$ densetide refresh {path} --state {state}{settings}"
        report = str(out / "refresh.html") if drawing and night is nights[-1] else None
        rows, model = RowOptions(op="op", **_PLACES), ModelOptions("2km", 10)
        yield from describe_refresh(
            refresh(Refresh([path], state, rows, model, labels=str(out / "labels.csv"), report=report))
        )

    path, state = str(out / "stream.csv"), str(out / "stream.state")
    events = {"id": np.concatenate([night.ids for night in nights])} | _coordinates(
        np.vstack([night.places for night in nights])
    )
    write_table(Table(events).to_arrow(), path)
    yield f"\n$ densetide stream {path} --state {state} --id id --lat latitude --lon longitude --eps 3km --min-weight 8 --half-life 4000"
    job = Stream(
        path,
        RowOptions(**_PLACES),
        StreamOptions("3km", 8, 4000),
        state,
        report=str(out / "stream.html") if drawing else None,
    )
    yield from describe_stream(follow(job, print))
    yield f"\nEach row's cluster is in {out / 'labels.csv'}."
    if drawing:
        yield f"Open {out / 'refresh.html'} and {out / 'stream.html'} to see the clusters."
    else:
        yield 'To see the clusters as well, run pip install ".[report]" in a clone of densetide.'


def _coordinates(places: np.ndarray) -> dict[str, np.ndarray]:
    return {"latitude": places[:, 0].round(5), "longitude": places[:, 1].round(5)}
