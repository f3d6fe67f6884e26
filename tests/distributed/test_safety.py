"""Kills, rival runs, damage and bad input: the folder holds the old state or the new."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from commands import COMMAND, densetide, densetide_process
from distributed import Client, WorkerPlugin

from densetide import IncrementalDBSCAN, __version__
from densetide.commands import info
from densetide.distributed import PartitionedDBSCAN, balancing
from densetide.distributed.folder import Folder
from densetide.distributed.opening import needed_files, open_folder
from densetide.distributed.store import FolderStore
from densetide.distributed.workers import local_cluster

SETTINGS = "--id", "id", "--columns", "x,y", "--eps", 1


def scatter(seed, start, stop):
    X = np.random.default_rng(seed).uniform(0, 40, (stop - start, 2))
    return pd.DataFrame({"id": np.arange(start, stop), "x": X[:, 0], "y": X[:, 1]})


FIRST, SECOND = scatter(0, 0, 2000), scatter(1, 1500, 2500)


def expected(*batches):
    model = IncrementalDBSCAN(1.0, 5)
    for rows in batches:
        model.update(rows[["x", "y"]], rows.id)
    rows = model.assignments()
    return dict(zip(rows.ids.tolist(), rows.labels.tolist(), strict=True))


def labels(state):
    rows = PartitionedDBSCAN(state).assignments().compute(scheduler="sync")
    return dict(zip(rows.id, rows.cluster, strict=True))


def loaded(state, scheduler):
    model = PartitionedDBSCAN(state, 1.0, columns=["x", "y"], id="id", partitions=6, scheduler=scheduler)
    model.update(FIRST)
    return model


def files(state):
    return {path.name for path in state.iterdir() if not path.name.endswith(".lock")}


@pytest.fixture
def model(client, tmp_path):
    SECOND.to_parquet(tmp_path / "second.parquet")
    return loaded(tmp_path / "state", client)


def test_killing_a_worker_mid_refresh_gives_the_exact_result(tmp_path):
    class Killer(WorkerPlugin):
        """Once in each step, a worker dies after a task has written its files but before it says so."""

        def transition(self, key, start, finish, **_):
            step = str(key).partition("-")[0]
            if start == "executing" and step in ("finding", "clustering"):
                try:
                    Path(tmp_path, step).touch(exist_ok=False)
                except FileExistsError:
                    return
                psutil.Process().kill()

    with local_cluster(2) as cluster, Client(cluster, set_as_default=False) as client:
        model = loaded(tmp_path / "state", client)
        client.register_plugin(Killer())
        model.update(SECOND)
    assert {"finding", "clustering"} < files(tmp_path)
    assert labels(model.state) == expected(FIRST, SECOND)
    assert files(model.state) == needed_files(FolderStore(Folder(model.state)))


@pytest.mark.parametrize("moment", ["-input-", "-engine-", "manifest-0000000002"])
def test_killing_the_client_leaves_the_old_state_or_the_new(client, model, tmp_path, moment):
    before, arguments = files(model.state), ["--state", model.state, "--scheduler", client.scheduler.address]
    with subprocess.Popen([*COMMAND, "refresh", tmp_path / "second.parquet", *arguments]) as process:
        while process.poll() is None and not any(moment in name for name in files(model.state) - before):
            time.sleep(0.001)
        process.kill()
    assert process.returncode <= 0
    assert labels(model.state) in (expected(FIRST), expected(FIRST, SECOND))
    while any(client.processing().values()):
        time.sleep(0.01)
    model.update(SECOND)
    assert labels(model.state) == expected(FIRST, SECOND)
    assert files(model.state) == needed_files(FolderStore(Folder(model.state)))


def test_a_second_run_is_refused_while_the_first_holds_the_folder(model):
    with Folder(model.state).exclusive(), pytest.raises(ValueError, match="another densetide run"):
        model.update(SECOND)


def test_without_locks_the_slower_of_two_runs_fails(tmp_path, monkeypatch):
    """Workers are threads here, as they must share an in-memory file system."""
    with (
        local_cluster(2, processes=False, protocol="tcp://") as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        model, commit = loaded(f"memory://{tmp_path.name}/state", client), Folder.commit

        def overtaken(*arguments):
            monkeypatch.undo()
            with ThreadPoolExecutor() as rival:
                rival.submit(model.update, SECOND).result()
            commit(*arguments)

        monkeypatch.setattr(Folder, "commit", overtaken)
        with pytest.raises(ValueError, match="another densetide run changed"):
            model.update(scatter(2, 0, 900))
    assert labels(model.state) == expected(FIRST, SECOND)
    assert set(Folder(model.state).names()) == needed_files(FolderStore(Folder(model.state)))


def test_a_local_change_keeps_other_files_and_strangers(model):
    (model.state / "notes.txt").write_text("mine")
    before = files(model.state)
    facts = model.update(pd.DataFrame({"id": [9000], "x": [0.0], "y": [0.0]}))
    assert facts["rewritten"] == 1
    assert len(before - files(model.state)) == 4  # a manifest, the log, an engine and its seam
    assert "notes.txt" in files(model.state)


def test_a_dry_run_changes_nothing(model):
    before = files(model.state)
    assert model.update(SECOND, dry_run=True)["inserted"] == 500
    assert files(model.state) == before


@pytest.mark.parametrize("kind", ["manifest", "engine", "directory"])
def test_a_flipped_bit_is_noticed(model, kind):
    path = min(model.state.glob(f"*{kind}-*"))
    content = bytearray(path.read_bytes())
    content[-9] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        model.update(SECOND)


@pytest.mark.parametrize(
    ("rows", "arguments", "message"),
    [
        (SECOND.assign(x=np.where(SECOND.id == 1502, np.inf, 1)), [], "rows.parquet, row 3"),
        (SECOND.assign(id=7), [], "id 7 is on two rows that differ: rows.parquet, row 1 and"),
        (SECOND.drop(columns="y"), [], "'y'"),
        (SECOND[:10], ["--snapshot"], "--allow-purge"),
        (SECOND, ["--delete", "rows.parquet"], "also among the ids to delete"),
        (SECOND, ["--eps", 2], "contradicts the state"),
        (SECOND, ["--window", 5], "--window does not go with --scheduler"),
        (SECOND, ["--report", "page.html"], "--report does not go with --scheduler"),
        (SECOND, ["--labels", "labels.csv"], "folder of Parquet files"),
        (SECOND, ["--labels", "rows.parquet"], "is a file"),
        (SECOND, ["--labels", "."], "which densetide did not write"),
        (SECOND, ["--partitions", 0], "--partitions must be"),
        (SECOND, ["absent.parquet"], "no such Parquet file"),
        (SECOND, [__file__], "cannot be read as Parquet"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(
    client, model, tmp_path, monkeypatch, rows, arguments, message
):
    monkeypatch.chdir(tmp_path)
    rows.to_parquet("rows.parquet")
    before = needed_files(FolderStore(Folder("state")))
    dask = "--state", "state", "--scheduler", client.scheduler.address
    result = densetide("refresh", "rows.parquet", *arguments, *dask)
    assert result.code
    assert message in result.err
    assert needed_files(FolderStore(Folder("state"))) == before <= files(model.state)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--columns", "x,y", "--eps", 1], "--id"),
        (["--columns", "x,y", "--id", "id"], "--eps"),
        (["--columns", "a,b,c,d,e,f,g,h,i", "--id", "id", "--eps", 1], "at most 8 columns"),
    ],
)
def test_a_first_run_is_refused_before_anything_is_made(tmp_path, arguments, message):
    FIRST.to_parquet(path := tmp_path / "rows.parquet")
    result = densetide("refresh", path, *arguments, "--state", tmp_path / "state", "--scheduler", "local")
    assert message in result.err
    assert not (tmp_path / "state").exists()


def test_halos_that_would_swamp_a_worker_are_refused(client, tmp_path, monkeypatch):
    monkeypatch.setattr(balancing, "PARTITION_ROWS", 100)
    model = PartitionedDBSCAN(
        tmp_path, 15.0, columns=["x", "y"], id="id", partition_rows=100, scheduler=client
    )
    with pytest.raises(ValueError, match="with its halo"):
        model.update(FIRST)


def test_the_command_starts_its_own_cluster(tmp_path):
    FIRST.assign(day=FIRST.id % 2).to_parquet(tmp_path / "rows", partition_cols=["day"])
    (tmp_path / "gone.txt").write_text("7000\nseven\n")
    dask = "--state", "state", "--scheduler", "local", "--partitions", 3, "--delete", "gone.txt", "--json"
    result = densetide_process("refresh", "rows", *SETTINGS, *dask, cwd=tmp_path)
    assert (result.facts["rows"], result.facts["unknown"]) == (2000, 2)
    assert "Traceback" not in result.err
    facts = info(str(tmp_path / "state"))
    assert all(facts[key] == result.facts[key] for key in facts.keys() - {"format", "bytes", "oldest_run"})
    assert facts["clusters"] == len(set(expected(FIRST).values()) - {-1})


def test_a_small_memory_limit_is_not_split_among_all_cores(monkeypatch):
    monkeypatch.setattr("distributed.system.MEMORY_LIMIT", 1 << 30)
    monkeypatch.setattr("densetide.distributed.workers.count_threads", lambda _: 4)
    with local_cluster(processes=False, protocol="tcp://") as cluster:
        assert [worker.memory_manager.memory_limit for worker in cluster.workers.values()] == [1 << 30]


def test_a_local_cluster_listens_only_on_loopback(client):
    processes = [psutil.Process(pid) for pid in client.run(lambda: psutil.Process().pid).values()]
    sockets = [each for process in [psutil.Process(), *processes] for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


@pytest.mark.parametrize(("version", "message"), [("0.0.7", "densetide 0.0.7"), (None, "no densetide")])
def test_a_worker_with_another_version_is_refused(client, model, version, message):
    def pretend():
        if version:
            sys.modules["densetide"].__version__ = version
        else:
            sys.hidden, sys.modules["densetide"] = sys.modules["densetide"], None

    def restore():
        if version:
            del sys.modules["densetide"].__version__
        else:
            sys.modules["densetide"] = sys.hidden

    before, odd = files(model.state), [min(client.nthreads())]
    client.run(lambda: __import__("densetide").__name__)
    client.run(pretend, workers=odd)
    try:
        with pytest.raises(ValueError, match=f"{odd[0]} has {message}, but this is densetide {__version__}"):
            model.update(SECOND)
    finally:
        client.run(restore, workers=odd)
    assert files(model.state) == before


def test_a_worker_that_joins_during_a_run_is_checked(tmp_path):
    class Older(WorkerPlugin):
        def setup(self, worker):
            __import__("densetide").__version__ = "0.0.7"

    with local_cluster(1) as cluster, Client(cluster, set_as_default=False) as client:
        cluster.scale(0)
        while client.nthreads():
            time.sleep(0.01)
        client.register_plugin(Older())
        with ThreadPoolExecutor() as pool:
            run = pool.submit(loaded, tmp_path / "state", client)
            while not cluster.scheduler.tasks and not run.done():
                time.sleep(0.01)
            cluster.scale(1)
            with pytest.raises(ValueError, match=r"has densetide 0\.0\.7"):
                run.result()
    assert not files(tmp_path / "state")


def test_a_failed_run_keeps_the_last_whole_output(model, tmp_path):
    def contents():
        return {path.name: path.read_bytes() for path in out.iterdir()}

    model.update(SECOND, labels=(out := tmp_path / "labels.parquet"))
    before = contents()
    # Only the labels need the partition that is farthest from this row.
    with open_folder(model.state) as opened:
        far = model.state / opened.table.catalog.partitions[-1].engine.name
    far.rename(hidden := tmp_path / "hidden")
    corner = pd.DataFrame({"id": [9000], "x": [0.0], "y": [0.0]})
    model.update(corner, dry_run=True)
    with pytest.raises(ValueError, match="is missing"):
        model.update(corner, labels=out)
    assert before.items() <= contents().items()
    assert len(pd.read_parquet(out)) == 2500

    hidden.rename(far)
    while any(model.scheduler.processing().values()):
        time.sleep(0.01)
    (out / ".densetide-0123456789ab.draft").write_text("from a killed run")
    model.update(corner, labels=out)
    assert len(pd.read_parquet(out)) == 2501 and contents().keys() == before.keys()


def test_the_folder_is_synced_before_and_after_the_manifest_appears(model, monkeypatch):
    synced, fsync = [], os.fsync

    def spy(descriptor):
        if os.path.samestat(os.fstat(descriptor), model.state.stat()):
            synced.append(files(model.state))
        fsync(descriptor)

    old = needed_files(FolderStore(Folder(model.state)))
    monkeypatch.setattr(os, "fsync", spy)
    model.update(SECOND)
    new = needed_files(FolderStore(Folder(model.state)))
    assert [new - names for names in synced] == [{"manifest-0000000002.densetide"}, set()]
    assert old <= synced[-1]  # nothing was swept yet
