"""A tour of both engines on a generated earthquake-like catalogue."""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from densetide.cli.describing import describe_run, describe_stream
from densetide.commands import refresh, stream
from densetide.core.files import make_folder
from densetide.core.table import Table
from densetide.datasets import earthquake_nights
from densetide.io import write_table

_MARK = ".densetide-demo"
_FEED_NIGHTS = 30
_PLACES: dict[str, Any] = {"id": "id", "lat": "latitude", "lon": "longitude"}


def demo(out: Path) -> Iterator[str]:
    """Write the files that a user would have, run the real commands on them, and narrate."""
    out = (
        out / "densetide-demo" if out.is_dir() and any(out.iterdir()) and not (out / _MARK).exists() else out
    )
    if out.exists() and any(out.iterdir()) and not (out / _MARK).exists():
        raise ValueError(f"{out} holds other files; give --out a new folder")
    make_folder(out)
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
        outputs: dict[str, Any] = {"labels": out / "labels.csv", "report": report}
        yield from describe_run(
            refresh(path, state, op="op", eps="2km", min_samples=10, **_PLACES, **outputs)
        )

    yield from _stream_tour(out, str(out / "stream.html") if drawing else None)
    yield f"\nEach row's cluster is in {out / 'labels.csv'}."
    if drawing:
        yield f"Open {out / 'refresh.html'} and {out / 'stream.html'} to see the clusters."
    else:
        yield 'To see the clusters as well, run pip install ".[report]" in a clone of densetide.'


def _stream_tour(out: Path, report: str | None) -> Iterator[str]:
    """A month of nightly files, so that the page has a history. The first run and the last are narrated."""
    state = str(out / "stream.state")
    settings = " --id id --lat latitude --lon longitude --eps 3km --min-weight 8 --half-life 2000"
    for number, night in enumerate(islice(earthquake_nights(_FEED_NIGHTS + 1), 1, None), 1):
        path, is_last = str(out / "feed" / f"{number:02}.csv"), number == _FEED_NIGHTS
        write_table(Table({"id": night.ids} | _coordinates(night.places)).to_arrow(), path)
        page = report if is_last else None
        facts = stream(path, state, eps="3km", min_weight=8, half_life=2000, report=page, **_PLACES)
        if is_last:
            yield f"\nThe next {_FEED_NIGHTS - 2} files follow in the same way. Then the last:"
        if is_last or number == 1:
            yield f"\n$ densetide stream {path} --state {state}{settings * (number == 1)}"
            yield from describe_stream(facts)


def _coordinates(places: np.ndarray) -> dict[str, np.ndarray]:
    return {"latitude": places[:, 0].round(5), "longitude": places[:, 1].round(5)}
