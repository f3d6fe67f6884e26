"""The Northern California catalogue's real nightly changes."""

import numpy as np
import pandas as pd
from reference import EARTH_KM, assert_is_dbscan, same_partition
from sklearn.cluster import DBSCAN

from densetide import IncrementalDBSCAN


def from_scratch(places):
    """By a k-d tree on the sphere: the plain reference would take minutes for 233 days."""
    lat, lon = np.radians(places).T
    points = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    return DBSCAN(eps=2 * np.sin(0.25 / EARTH_KM), min_samples=10, algorithm="kd_tree").fit(points)


def test_replaying_the_change_log_is_exact_after_every_day(data):
    days = pd.read_csv(data / "quakes" / "ncss_2026_changes.csv.gz").groupby("snapshot_date")
    model, table, refits = IncrementalDBSCAN("500m", 10, "haversine"), {}, 0
    for _, day in days:
        deleted, sent = day[day.op == "delete"], day[day.op != "delete"]
        refits += model.update(sent[["latitude", "longitude"]], sent.id, deleted.id).reclustered
        table |= dict(zip(sent.id, zip(sent.latitude, sent.longitude, strict=True), strict=True))
        for key in deleted.id:
            del table[key]
        rows, expected = model.assignments(list(table)), from_scratch(np.array(list(table.values())))
        assert len(model.assignments()) == len(table)
        assert np.array_equal(np.flatnonzero(rows.is_core), expected.core_sample_indices_)
        assert same_partition(rows.labels[rows.is_core], expected.labels_[rows.is_core])
        assert np.array_equal(rows.labels < 0, expected.labels_ < 0)
    assert (len(days), len(table)) == (234, 20_158)  # the first load, and 233 nights
    assert refits < len(days) / 2
    assert_is_dbscan(rows.labels, rows.is_core, list(table.values()), 0.5, 10, "haversine")
