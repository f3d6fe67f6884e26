"""The Dask engine: a table larger than its workers' memory, the price against one machine, and halos."""

import json
import math
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from distributed import Client

from benchmarks.harness import Section, duration, ratio, timed
from densetide import IncrementalDBSCAN
from densetide.commands import info
from densetide.distributed.balancing import MAX_COLUMNS
from densetide.distributed.catalog import PARTITION_ROWS
from densetide.distributed.tiling import Sample, Tiling
from densetide.distributed.workers import local_cluster

EPS, MIN_SAMPLES, WORKERS = 1.0, 10, 2
SETTINGS = "--id", "id", "--columns", "x,y", "--eps", EPS, "--min-samples", MIN_SAMPLES
BILLION = 10**9


class Country:
    """Towns of 10,000 rows, and a tenth of the rows between them. Every file has rows from everywhere."""

    def __init__(self, rows: int, folder: Path) -> None:
        self.rows, self.issued, self.side = rows, 0, math.sqrt(1.5 * rows)
        self.random = np.random.default_rng(0)
        self.towns = self.random.uniform(0, self.side, (max(rows // 10_000, 1), 2))
        self.reach = max(self.side * math.sqrt(0.004) / 2, 20)
        folder.mkdir()
        near = []
        while self.issued < rows:
            part = self.newcomers(min(rows - self.issued, 1_000_000))
            part.to_parquet(folder / f"{self.issued:012}.parquet", index=False, use_dictionary=False)
            near.append(part[self.in_district(part)])
        self.district = pd.concat(near)  # the rows around one town, kept to check the answers

    def in_district(self, rows: pd.DataFrame, margin: float = 0.0) -> pd.Series:
        x, y = self.towns[0]
        return ((rows.x - x).abs() < self.reach - margin) & ((rows.y - y).abs() < self.reach - margin)

    def newcomers(self, count: int) -> pd.DataFrame:
        X = self.towns[self.random.integers(len(self.towns), size=count)]
        X += self.random.normal(0, 10, X.shape)
        X[::10] = self.random.uniform(0, self.side, X[::10].shape)
        self.issued += count
        return pd.DataFrame({"id": np.arange(self.issued - count, self.issued), "x": X[:, 0], "y": X[:, 1]})

    def change(self, local: bool, path: Path) -> None:
        """A log for 0.1% of the rows: a third each of inserts, corrections and deletes."""
        third = self.rows // 3000
        log = self.newcomers(3 * third).assign(op=np.repeat(["insert", "update", "delete"], third))
        known = self.district.id.to_numpy() if local else self.rows
        log.loc[third:, "id"] = self.random.choice(known, 2 * third, replace=False)
        if local:
            log[["x", "y"]] = self.towns[0] + self.random.uniform(-self.reach, self.reach, (len(log), 2))
        log.to_parquet(path, index=False)
        arriving = log[(log.op != "delete") & self.in_district(log)].drop(columns="op")
        self.district = pd.concat([self.district[~self.district.id.isin(log.id)], arriving])

    def check(self, labels: Path) -> None:
        """Inside the district, one machine knows the cores, the noise and some of the links."""
        model = IncrementalDBSCAN(EPS, MIN_SAMPLES).fit(self.district[["x", "y"]], ids=self.district.id)
        ids = self.district.id[self.in_district(self.district, 3 * EPS)].to_numpy()
        found = pd.read_parquet(labels, filters=[("id", "in", ids)]).set_index("id").loc[ids]
        expected = model.assignments(ids)
        assert np.array_equal(found.is_core, expected.is_core)
        assert np.array_equal(found.cluster < 0, expected.labels < 0)
        assert (found.cluster.groupby(expected.labels).nunique() == 1).all()


def refresh(*arguments: Any) -> tuple[float, dict[str, Any]]:
    command = [sys.executable, "-m", "densetide", "refresh", *map(str, arguments), "--json"]
    seconds, done = timed(lambda: subprocess.run(command, capture_output=True, text=True))
    assert not done.returncode, done.stderr
    return seconds, json.loads(done.stdout)


def peak_memory(dask_worker: Any) -> int:
    return max(dask_worker.monitor.quantities["memory"])


def large_table(rows: int, folder: Path, quick: bool) -> list[Section]:
    country, state, log = Country(rows, folder / "rows"), folder / "state", folder / "log.parquet"
    steps: dict[str, tuple[float, dict[str, Any]]] = {}
    with (
        local_cluster(WORKERS, memory_limit="2GB") as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        dask, started = ("--state", state, "--scheduler", cluster.scheduler_address), set(client.nthreads())
        if not quick:  # so that no timing includes compiling
            small = Country(30_000, folder / "small")
            small.change(True, log)
            refresh(folder / "small", *SETTINGS, "--partitions", 8, "--state", folder / "warm", *dask[2:])
            refresh(log, "--op", "op", "--state", folder / "warm", *dask[2:])
        steps["first load"] = refresh(folder / "rows", *SETTINGS, "--partitions", 4, *dask)
        for name, repeats in (("local", 1 if quick else 3), ("scattered", 1)):
            runs = []
            for _ in range(repeats):
                country.change(name == "local", log)
                runs.append(refresh(log, "--op", "op", *dask))
            steps[f"{name} 0.1% change"] = sorted(runs, key=lambda run: run[0])[repeats // 2]
        steps["no change, writing all labels"] = refresh(log, *dask, "--labels", folder / "labels")
        country.check(folder / "labels")
        assert set(client.nthreads()) == started, "a worker was restarted"
        peak = max(client.run(peak_memory).values())
    if not quick:
        country.change(True, log)
        steps["local 0.1% change, with `--scheduler local` starting the workers too"] = refresh(
            log, "--state", state, "--scheduler", "local"
        )
    (load, first), stored = steps["first load"], info(str(state))["bytes"]
    assert first["rows"] == rows
    table = [
        {
            "Step": name,
            "Time": duration(seconds),
            "Partitions rewritten": f"{facts['rewritten']:,} of {facts['partitions']:,}",
            "First load / this": ratio(load / seconds, 10 if name.startswith("local") else None),
        }
        for name, (seconds, facts) in steps.items()
    ]
    method = (
        f"{rows:,} 2-D rows in random order, in {first['clusters']:,} clusters, on a running cluster of "
        f"{WORKERS} one-thread workers capped at 2 GB each. Each time is a whole `densetide refresh` "
        "process, start-up included. A change is a third each of inserts, corrections and deletes. "
        "The local time is the median of three changes, and its target is 10x. "
        f"The largest worker memory seen was {peak / 1e9:.2f} GB, halos added "
        f"{first['halo_rows'] / rows:.1%} to the rows, and the state takes {stored / 1e9:.2f} GB. "
        "The final labels of the district that changed are checked against one machine."
    )
    times = {name: seconds for name, (seconds, _) in list(steps.items())[:3]}
    return [Section("Dask: a large table", method, table), estimate(rows, times, stored)]


def estimate(rows: int, times: dict[str, float], stored: int) -> Section:
    factor = BILLION / rows
    table = [
        {
            "Step": name,
            "Estimated worker time": f"{seconds * WORKERS * factor / 60:.1f} core-minutes",
            "Estimated time on 32 workers": duration(seconds * WORKERS * factor / 32),
        }
        for name, seconds in times.items()
    ]
    method = (
        f"**An estimate, not a measurement**: the times above, multiplied by {factor:,.0f}. It assumes "
        "the same density, and storage that gives each worker the speed of this machine's disk and page "
        "cache. It leaves out the network, and the client's serial work, which grows with the number of "
        "clusters and with the square of the number of partitions. The state would take about "
        f"{stored * factor / 1e9:,.0f} GB in {2 * BILLION // PARTITION_ROWS:,} partitions; a worker's memory "
        "stays as it is."
    )
    return Section("Dask: a billion rows (estimate)", method, table)


def against_one_machine(rows: int, folder: Path) -> Section:
    Country(rows, folder / "rows")
    one, expected = refresh(folder / "rows", *SETTINGS, "--state", folder / "one")
    many, facts = refresh(folder / "rows", *SETTINGS, "--state", folder / "many", "--scheduler", "local")
    assert all(facts[key] == expected[key] for key in ("rows", "noise", "events"))
    line = {"Rows": f"{rows:,}", "One machine": duration(one), "`--scheduler local`": duration(many)}
    return Section(
        "Dask against one machine",
        "A first load by each command, with the start of the process and of the cluster. Every cluster must "
        "have the same id and size in both. The target is at most 3x.",
        [line | {"Ratio": ratio(many / one, 3, at_most=True)}],
    )


def halo_share(columns: int, rows: int) -> float:
    random, pieces = np.random.default_rng(columns), 2 * rows // PARTITION_ROWS
    unit_ball = math.pi ** (columns / 2) / math.gamma(columns / 2 + 1)
    eps = (MIN_SAMPLES / rows / unit_ball) ** (1 / columns)
    tiling = Tiling(columns).split(0, Sample.of(random.random((100 * pieces, columns)), 100 * pieces), pieces)
    probes = random.random((200_000 // columns**2 * 4, columns))
    return sum(map(len, tiling.spread(probes, 2 * eps).values())) / len(probes) - 1


def halos(sizes: tuple[int, ...]) -> Section:
    table = [
        {"Columns": f"{columns}{' (refused)' * (columns > MAX_COLUMNS)}"}
        | {f"Halo at {rows:,} rows": f"{halo_share(columns, rows):,.1%}" for rows in sizes}
        for columns in (2, 3, 4, 5, 6, 8, 10, 16)
    ]
    return Section(
        "Dask: halos and columns",
        "Halo copies as a share of the rows, counted by routing a sample through the tiling that a table "
        f"of this size gets. Rows are uniform in a cube, and eps gives each {MIN_SAMPLES} neighbours. Work "
        "and the partitions' storage grow by this share.",
        table,
    )


def run(quick: bool) -> list[Section]:
    with TemporaryDirectory() as folder:
        large, billion = large_table(100_000 if quick else 50_000_000, Path(folder), quick)
    with TemporaryDirectory() as folder:
        compared = against_one_machine(50_000 if quick else 10_000_000, Path(folder))
    return [large, compared, halos((50_000_000,) if quick else (50_000_000, BILLION)), billion]
