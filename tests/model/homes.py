"""Each place where a model can live, behind one interface: hold this table, and run this command."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import reference
from pyarrow import parquet
from warehouse.databases import insert

from densetide import commands, warehouse

KINDS = ["file", "duckdb", "sqlite", "postgresql", "dask"]
FIRST = {"id": "id", "columns": "x,y", "eps": 1.0, "min_samples": 3}

# Runs a function, and dies in its commit after so many of its edits; if there are fewer, just after it.
_KILLED = """
import importlib, itertools, json, os, signal, sys
from densetide.model import file, pages
from densetide.model.model import Model

module, name, arguments, options, survived = json.loads(sys.argv[1])
pages.PAGE_ROWS, file.REWRITTEN_BYTES, edits, commit = 8, 0, Model._edits, Model.commit

def dying(*given):
    for count, edit in enumerate(edits(*given)):
        if count == survived:
            os.kill(os.getpid(), signal.SIGKILL)
        yield edit

Model._edits, Model.commit = dying, lambda self: (commit(self), os.kill(os.getpid(), signal.SIGKILL))
getattr(importlib.import_module(module), name)(*arguments, **options)
"""


class Home:
    """A table maps each id to its x and y; None for both is a row with no position."""

    model, table, on_workers = None, None, {}

    def __init__(self, folder):
        self.folder = folder

    def refresh(self, rows, killed_after=None, **options):
        """Make the model hold these rows."""
        module, arguments, more = self.offer(rows)
        return self._call(module, "refresh", arguments, more | options, killed_after)

    def run(self, command, killed_after=None, **options):
        more = self.on_workers if command in ("undo", "retune") else {}
        return self._call(
            commands, command, [self.model], {"table": self.table} | more | options, killed_after
        )

    def _call(self, module, name, arguments, options, killed_after):
        if killed_after is None:
            return getattr(module, name)(*arguments, **options)
        call = json.dumps([module.__name__, name, arguments, options, killed_after])
        done = subprocess.run([sys.executable, "-c", _KILLED, call], capture_output=True, text=True)
        assert done.returncode == -9, done.stderr
        return None

    def export(self, output, **options):
        self.run("export", **{output: self.folder / "out.parquet"}, **options)
        return [tuple(row.values()) for row in parquet.read_table(self.folder / "out.parquet").to_pylist()]

    def labels(self, **options):
        rows = self.export("labels", **options)
        assert len({row[0] for row in rows}) == len(rows)
        return {id: (cluster, is_core) for id, cluster, is_core in rows}

    def published(self):
        """The labels where users read them."""
        return self.labels()

    def stored(self):
        """All that is stored, to see that a command changed nothing."""
        return Path(self.model).read_bytes()


class File(Home):
    def __init__(self, folder):
        super().__init__(folder)
        self.model = str(folder / "state")

    def offer(self, rows):
        x, y = (pa.array([place[axis] for place in rows.values()], pa.float64()) for axis in (0, 1))
        parquet.write_table(pa.table({"id": list(rows), "x": x, "y": y}), path := self.folder / "in.parquet")
        return commands, [str(path), self.model], {"snapshot": True} | self.on_workers


class Dask(File):
    def __init__(self, folder, client):
        super().__init__(folder)
        self.on_workers = {"scheduler": client.scheduler.address}

    def offer(self, rows):
        module, arguments, options = super().offer(rows)
        return module, arguments, options | {"partitions": 4}

    def stored(self):
        return {path.name: path.read_bytes() for path in Path(self.model).glob("[!.]*")}


class Database(Home):
    def __init__(self, folder, site):
        super().__init__(folder)
        self.site, self.model, self.table = site, site.url, "t"

    def offer(self, rows):
        key = "TEXT" if isinstance(next(iter(rows)), str) else "BIGINT"
        self.site.run(
            f"CREATE TABLE IF NOT EXISTS t (id {key}, x FLOAT8, y FLOAT8)",
            "DELETE FROM t",
            insert("t", [(id, *place) for id, place in rows.items()]),
        )
        return warehouse, [self.model, self.table], {}

    def published(self):
        rows = self.site.run("SELECT id, cluster, is_core FROM t_clusters")
        sizes = dict(self.site.run("SELECT cluster, size FROM t_cluster_summary"))
        clusters = [cluster for _, cluster, _ in rows if cluster not in (None, -1)]
        assert sizes == {cluster: clusters.count(cluster) for cluster in set(clusters)}
        return {id: (cluster, bool(is_core)) for id, cluster, is_core in rows}

    def stored(self):
        return sorted(self.site.run("SELECT * FROM t_cluster_state"), key=repr), self.published()


def assert_exact(labels, rows, eps, min_samples):
    assert labels.keys() == rows.keys()
    placed = [id for id, (x, _) in rows.items() if x is not None]
    assert all(labels[id] == (None, False) for id in rows.keys() - set(placed))
    clusters, is_core = ([labels[id][at] for id in placed] for at in (0, 1))
    reference.assert_is_dbscan(clusters, is_core, np.array([rows[id] for id in placed]), eps, min_samples)


def cores(labels):
    return {id: cluster for id, (cluster, is_core) in labels.items() if is_core}


def changes_between(old, new):
    def seen(labels, id):
        cluster = labels.get(id, [None])[0]
        return -2 if cluster is None else cluster

    rows = ((id, seen(old, id), seen(new, id)) for id in old.keys() | new.keys())
    return sorted(row for row in rows if row[1] != row[2])
