"""An ordinary month, on public data."""

import numpy as np
import pandas as pd
import pytest

from densetide import export, refresh, retune, undo

PICKUPS = {"id": "id", "eps": "50m", "min_samples": 20}


def test_the_labels_as_of_any_kept_day_are_those_written_that_day(data, tmp_path):
    days = pd.read_csv(data / "quakes" / "ncss_2026_changes.csv.gz", dtype=str).groupby("snapshot_date")
    state, labels, written = tmp_path / "state", tmp_path / "labels.csv", {}
    first = {"id": "id", "op": "op", "lat": "latitude", "lon": "longitude", "eps": "500m", "min_samples": 10}
    for _, day in days:
        day.to_csv(tmp_path / "day.csv")
        facts = refresh(tmp_path / "day.csv", state, labels=labels, keep_runs=250, **first)
        written[facts.run] = labels.read_bytes()
    assert (len(days), facts.rows) == (234, 20_158)
    assert len(written) > 220
    for run, expected in written.items():
        export(state, run=run, labels=labels)
        assert labels.read_bytes() == expected, run


@pytest.fixture
def pickups(data, tmp_path):
    """A state of the pickups, the table, and its labels."""
    table = pd.read_csv(data / "points" / "uber_nyc_2014_04.csv.gz").rename(columns=str.lower)
    table = table[["lat", "lon"]].assign(id=np.arange(len(table)))
    table.to_parquet(tmp_path / "all.parquet")
    refresh(
        tmp_path / "all.parquet",
        tmp_path / "state",
        lat="lat",
        lon="lon",
        labels=tmp_path / "first.parquet",
        **PICKUPS,
    )
    return tmp_path / "state", table, pd.read_parquet(tmp_path / "first.parquet")


def test_a_load_that_lacked_rows_is_undone_with_every_id(pickups, tmp_path):
    state, table, first = pickups
    table[: len(table) * 6 // 10].to_parquet(tmp_path / "short.parquet")
    assert refresh(tmp_path / "short.parquet", state, snapshot=True).died > 50
    undo(state)
    refresh(tmp_path / "all.parquet", state, snapshot=True, labels=tmp_path / "after.parquet")
    assert pd.read_parquet(tmp_path / "after.parquet").equals(first)


def test_a_wider_eps_keeps_the_ids_of_most_rows(pickups, tmp_path):
    state, _, first = pickups
    retune(state, eps="55m", labels=tmp_path / "after.parquet")
    kept = pd.read_parquet(tmp_path / "after.parquet").cluster == first.cluster
    assert kept[first.cluster >= 0].mean() > 0.9
