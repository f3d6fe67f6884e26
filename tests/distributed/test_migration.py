"""A folder of format 1: three partitions, three runs, a blank row and deleted rows.

``format-1.csv`` has its generated rows, and the labels that it was written with.
"""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference

from densetide import commands
from densetide.distributed import PartitionedDBSCAN

FIXTURES = Path(__file__).parent / "fixtures"
OLD = pd.read_csv(FIXTURES / "format-1.csv", index_col="id")
NEW = pd.DataFrame(
    np.random.default_rng(3).uniform(0, 18, (80, 2)), pd.RangeIndex(290, 370, name="id"), ["x", "y"]
)

KILLED = """
import os, signal, sys
from densetide import commands
from densetide.distributed.folder import Folder
step, rows, state, scheduler = sys.argv[1:]
setattr(Folder, step, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
commands.refresh(rows, state, scheduler=scheduler)
"""


@pytest.fixture
def state(tmp_path):
    NEW.reset_index().to_parquet(tmp_path / "new.parquet")
    return shutil.copytree(FIXTURES / "format-1", tmp_path / "state")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def exported(state, **options):
    commands.export(state, labels=(path := state.parent / "labels.csv"), **options)
    return pd.read_csv(path, index_col="id").sort_index()


def assert_is_old(labels):
    pd.testing.assert_frame_equal(labels, OLD[["cluster", "is_core"]])


def assert_went_on(labels):
    rows = pd.concat([OLD.query("id < 290"), NEW]).dropna(subset="x")
    assert labels.index[labels.cluster.isna()].tolist() == [5]
    labels = labels.dropna()
    assert labels.index.tolist() == rows.index.tolist()
    reference.assert_is_dbscan(labels.cluster.to_numpy(int), labels.is_core, rows[["x", "y"]], 1.0, 5)
    before, after = (each.cluster[each.is_core].to_dict() for each in (OLD, labels))
    reference.assert_ids_last(before, after, set(before.values()))


def test_reading_changes_no_byte(state, tmp_path):
    info = commands.info(state)
    assert (info.format, info.run, info.rows, info.unclustered, info.partitions) == (1, 3, 301, 1, 3)
    assert [run.run for run in commands.history(state).runs] == [3]
    assert_is_old(exported(state, clusters=tmp_path / "clusters.csv"))
    assert set(pd.read_csv(tmp_path / "clusters.csv").born) == {3}
    with pytest.raises(ValueError, match="no longer kept"):
        exported(state, run=2)
    assert contents(state) == contents(FIXTURES / "format-1")


def test_it_goes_on_with_the_same_ids_and_can_go_back(client, state):
    assert PartitionedDBSCAN(state, scheduler=client).update(NEW).run == 4
    assert commands.info(state).format == 2
    assert_went_on(exported(state))
    commands.undo(state, scheduler=client)
    assert_is_old(exported(state))


def test_rows_that_were_deleted_before_go_with_the_migration(client, state):
    deleted = np.random.default_rng(0).uniform(0, 16, (260, 2))[10].tobytes()
    assert deleted in b"".join(contents(state).values())
    assert not PartitionedDBSCAN(state, scheduler=client).update(delete=[9000]).is_run
    assert deleted not in b"".join(contents(state).values())
    assert_is_old(exported(state))


@pytest.mark.parametrize(("step", "format"), [("commit", 1), ("sweep", 2)])
def test_a_kill_during_the_migration(client, state, tmp_path, step, format):
    arguments = [step, tmp_path / "new.parquet", state, client.scheduler.address]
    assert subprocess.run([sys.executable, "-c", KILLED, *arguments]).returncode == -signal.SIGKILL
    assert commands.info(state).format == format
    assert_is_old(exported(state, run=3))
    assert commands.refresh(tmp_path / "new.parquet", state, scheduler=client).run == 4
    assert_went_on(exported(state))
