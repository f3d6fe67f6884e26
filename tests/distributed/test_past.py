"""What is particular to a folder's past: its files, its outputs, and when workers are needed."""

import numpy as np
import pandas as pd
import pytest

from densetide import commands
from densetide.distributed import PartitionedDBSCAN
from densetide.distributed.folder import Folder
from densetide.distributed.opening import open_folder
from densetide.distributed.store import FolderStore
from densetide.model.parts import Key

X = np.random.default_rng(0).uniform(0, 24, (800, 2))
ROWS = pd.DataFrame({"id": np.arange(800), "x": X[:, 0], "y": X[:, 1]})


@pytest.fixture
def model(client, tmp_path):
    settings = {"columns": ["x", "y"], "id": "id", "partitions": 3, "keep_runs": 2}
    model = PartitionedDBSCAN(tmp_path / "state", 1.0, **settings, scheduler=client)
    model.update(ROWS, changes=tmp_path / "first")
    return model


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def add_row(model, id):
    model.update(pd.DataFrame({"id": [id], "x": [0.0], "y": [0.0]}))


def holds(model, row):
    return any(value.tobytes() in data for data in contents(model.state).values() for value in X[row])


def test_many_runs_make_few_files_and_a_small_manifest(tmp_path):
    folder = Folder(tmp_path)
    for run in range(1, 301):
        store = FolderStore(folder)
        store.commit([(Key("run", run), b"run %d" % run)])
        folder.sweep(store.generation, store.files(), store.writer.prefix)
    store = FolderStore(folder)
    assert list(store.read("run")) == [(run, b"run %d" % run) for run in range(1, 301)]
    assert list(store.read("run", 256, 257)) == [(256, b"run 256"), (257, b"run 257")]
    assert len(folder.names()) == 1 + 4  # 256 + 32 + 8 + 4 runs
    assert next(tmp_path.glob("manifest-*")).stat().st_size < 1000


def test_deleted_and_corrected_rows_leave_the_bytes_with_their_run(model):
    model.update(ROWS[8:9].assign(x=1.5, y=1.5), delete=[7])
    add_row(model, 1000)
    assert holds(model, 7) and holds(model, 8)
    add_row(model, 1001)
    assert not holds(model, 7) and not holds(model, 8) and holds(model, 9)
    assert len(list(model.state.glob("*-delta-*"))) == len(list(model.state.glob("*-past-*"))) == 2


def test_keeping_fewer_runs_forgets_rows_without_a_new_run(model):
    model.update(delete=[7])
    add_row(model, 1000)
    model.keep_runs = 1
    assert not model.update(delete=[9000]).is_run
    assert not holds(model, 7) and model.info().rows == 800


def test_a_repeated_input_writes_its_changes_again(model, tmp_path):
    assert model.update(ROWS, changes=tmp_path / "again").repeats == 1
    assert contents(tmp_path / "again") == contents(tmp_path / "first")
    assert sorted(pd.read_parquet(tmp_path / "again").id) == list(range(800))

    def delete(name):
        files = {"events": tmp_path / f"{name}.csv", "clusters": tmp_path / "clusters.csv"}
        return model.update(delete=range(0, 800, 4), changes=tmp_path / name, **files)

    second, before = delete("second"), contents(model.state)
    assert (second.repeats, delete("again").repeats) == (None, 2)
    assert contents(tmp_path / "again") == contents(tmp_path / "second")
    assert len(pd.read_parquet(tmp_path / "again")) == second.changed >= 200
    assert pd.read_csv(tmp_path / "again.csv").kind.tolist() == [event.kind for event in second.events] != []
    assert len(pd.read_csv(tmp_path / "clusters.csv")) == second.clusters
    assert contents(model.state) == before


def test_reading_and_refusing_start_no_workers(model, tmp_path, monkeypatch):
    model.update(delete=[7])
    monkeypatch.setattr(
        "densetide.distributed.workers.Workers.client", property(lambda _: pytest.fail("started"))
    )
    assert [run.deleted for run in commands.history(model.state).runs] == [0, 1]
    assert "rewritten" not in commands.info(model.state)
    commands.export(model.state, run=1, labels=tmp_path / "labels.csv")
    assert sorted(pd.read_csv(tmp_path / "labels.csv").id) == list(range(800))
    with pytest.raises(ValueError, match="takes no --window"):
        commands.retune(model.state, window=100)
    with pytest.raises(ValueError, match="has no run 7"):
        commands.undo(model.state, to_run=7)
    with pytest.raises(ValueError, match="folder of Parquet files that refresh --scheduler wrote"):
        commands.undo(model.state, changes=tmp_path / "first")


def test_a_folder_without_a_state_is_left_untouched(tmp_path):
    for command in (commands.undo, commands.history):
        with pytest.raises(ValueError, match="holds no densetide state"):
            command(tmp_path)
    assert not contents(tmp_path)


def test_a_reader_that_a_commit_overtakes_says_so(model):
    with open_folder(model.state) as reader:
        add_row(model, 1000)
        with pytest.raises(ValueError, match="another run has replaced it, so try again"):
            list(reader.rows_at(1))


@pytest.mark.parametrize(("kind", "at"), [("run", -9), ("past", 20), ("delta", 20)])
def test_a_flipped_bit_in_the_past_is_noticed(model, kind, at):
    model.update(delete=[7])
    [path] = model.state.glob(f"*-{kind}-*")
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        commands.undo(model.state, scheduler=model.scheduler)
