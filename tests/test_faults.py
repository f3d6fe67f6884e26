"""Interrupts, kills, full disks, threads and forks, each really caused. test_commits.py has more for state files."""

import multiprocessing
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from commands import densetide, densetide_process
from reference import same_partition

import densetide as package
from densetide import IncrementalDBSCAN, LeaDenStream, load
from densetide.core.files import locked
from densetide.datasets import blobs
from densetide.river import LeaDenStream as RowByRow

SOURCE = str(Path(package.__file__).parent)


def interrupted_at(line, call):
    """Send a real SIGINT when the package reaches its so-manyth line; say whether it got that far."""

    def trace(frame, event, argument):
        nonlocal line
        if not frame.f_code.co_filename.startswith(SOURCE):
            return None
        line -= event == "line"
        if line == 0 and event == "line":
            signal.raise_signal(signal.SIGINT)
        return trace

    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(None)
    return False


def in_main_thread(function, *arguments):
    """Only a main thread hears signals, and a test runner's worker may not be on one."""
    child = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    child.start()
    child.join(300)
    child.kill()
    assert child.exitcode == 0


def interrupt_everywhere(make, change, view):
    old, new, seen, line = view(make()), view(change(make())), set(), 1
    while interrupted_at(line, partial(change, model := make())):
        assert view(model) in (old, new), line
        seen.add(view(model) == old)
        assert view(model) == new or view(change(model)) == new, line
        line += 3
    assert seen == {True, False}


@pytest.mark.parametrize("size", [40, 400])
def test_ctrl_c_at_any_line_of_an_update_leaves_the_old_model_or_the_new(size):
    X = np.random.default_rng(0).random((1000, 2)) * 22

    def change(model):
        model.update(X[600 : 600 + size], range(590, 590 + size), range(60), np.full(size, 1.5))
        return model

    def view(model):
        return list(model.assignments()), list(model.clusters_)

    in_main_thread(
        interrupt_everywhere, lambda: IncrementalDBSCAN(1, 4, window=560).fit(X[:600]), change, view
    )


@pytest.mark.parametrize("size", [300, 2500])
def test_ctrl_c_at_any_line_of_a_stream_leaves_the_old_model_or_the_new(size):
    X = np.random.default_rng(0).random((3000, 2)) * 30

    def view(model):
        return list(model.leaders_)

    in_main_thread(
        interrupt_everywhere,
        lambda: LeaDenStream(1, 3, 1300).fit(X[:200]),
        lambda model: model.partial_fit(X[-size:]),
        view,
    )


def interrupt_waiting_rows():
    def weight_after(line):
        model = RowByRow(1, 3, half_life=1e15)
        for step in range(20):
            model.learn_one({"x": step % 5})
        return interrupted_at(line, lambda: model.model), model.model.leaders_.weight.sum()

    line, interrupted = 0, True
    while interrupted:
        interrupted, weight = weight_after(line := line + 1)
        assert weight == pytest.approx(20), line
    assert line > 20


def test_ctrl_c_while_waiting_rows_are_learned_counts_each_once():
    in_main_thread(interrupt_waiting_rows)


def interrupt_a_long_fit():
    model = IncrementalDBSCAN(20, 5).fit(np.zeros((200, 256)))
    X = np.random.default_rng(0).normal(size=(150_000, 256))
    threading.Timer(1.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X)  # many minutes of work
    assert len(model.assignments()) == 200


def test_ctrl_c_stops_a_long_fit():
    in_main_thread(interrupt_a_long_fit)


def test_threads_share_one_model():
    X = blobs(20_000, 2).X
    exact, stream = IncrementalDBSCAN(0.2, 8), LeaDenStream(0.5, 5, half_life=1e15)

    def work(rows):
        exact.update(X[rows], rows)
        stream.partial_fit(X[rows])
        return len(exact.predict(X[:50])) + len(stream.score_samples(X[:50])) + 0 * len(exact.clusters_)

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, np.split(np.arange(len(X)), 200))) == {100}
    assert same_partition(exact.assignments(range(len(X))).labels, IncrementalDBSCAN(0.2, 8).fit_predict(X))
    assert stream.leaders_.weight.sum() == pytest.approx(len(X))


def test_a_forked_child_clusters_with_threads():
    X = blobs(200_000, 2).X
    model = IncrementalDBSCAN(0.2, 8, n_jobs=2).fit(X)

    def refit():
        assert np.array_equal(model.labels_.copy(), model.fit_predict(X))

    in_main_thread(refit)


@pytest.fixture
def table(tmp_path):
    """A state of 30,000 rows, and the arguments of a refresh that adds 30,000 more."""
    rows = np.column_stack([np.arange(60_000), blobs(60_000, 2).X])
    for name, half in zip("ab", np.split(rows, 2), strict=True):
        np.savetxt(tmp_path / f"{name}.csv", half, "%d,%f,%f", header="id,x,y", comments="")
    state = tmp_path / "state"
    assert (
        densetide(
            "refresh", tmp_path / "a.csv", "--state", state, "--id", "id", "--columns", "x,y", "--eps", 0.2
        ).code
        == 0
    )
    return state, ["refresh", tmp_path / "b.csv", "--state", state]


SIGNALS_ITSELF = """
import os, sys
from densetide.cli import main
sent, moment, replace = int(sys.argv.pop()), sys.argv.pop(), os.replace

def replace_and_signal(draft, target):
    is_state = os.path.basename(target) == "state"
    if is_state and moment == "before":
        os.kill(os.getpid(), sent)
    replace(draft, target)
    if is_state and moment == "after":
        os.kill(os.getpid(), sent)

os.replace = replace_and_signal
main()
"""


@pytest.mark.parametrize(("moment", "rows"), [("before", 30_000), ("after", 60_000)])
@pytest.mark.parametrize(("sent", "code"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)])
def test_a_signal_as_the_state_is_replaced_leaves_the_old_state_or_the_new(table, sent, code, moment, rows):
    state, arguments = table
    done = subprocess.run(
        [sys.executable, "-c", SIGNALS_ITSELF, *map(str, arguments), moment, str(int(sent))],
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "Traceback" in done.stderr) == (code, False)
    assert len(load(state).assignments()) == rows
    assert len(list(state.parent.glob(".*.draft"))) == (sent == signal.SIGKILL and moment == "before")
    assert densetide(*arguments, "--json").facts["rows"] == 60_000
    assert not list(state.parent.glob("*.draft"))


def test_a_full_disk_keeps_the_old_state(table):
    state, arguments = table
    before = state.read_bytes()
    result = densetide_process(
        *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (len(before),) * 2)
    )
    assert (result.code, result.err.splitlines()[-1]) == (1, f"Error: cannot write {state}: File too large")
    assert state.read_bytes() == before
    assert not list(state.parent.glob("*.draft"))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_changes_that_could_not_be_written_come_out_on_the_next_run(table):
    _, arguments = table
    assert "No space left" in densetide(*arguments, "--changes", "/dev/full").err
    assert len(densetide(*arguments, "--changes", "-").out.splitlines()) > 30_000


def test_a_second_process_on_one_state_is_refused(table):
    state, arguments = table
    with locked(state):
        result = densetide_process(*arguments)
    assert (result.code, "another densetide run" in result.err) == (1, True)


def test_an_install_with_nowhere_to_cache_works(tmp_path):
    shutil.copytree(SOURCE, tmp_path / "densetide", ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "a file").touch()  # no folder can be made below it, even by root
    environment = os.environ | {
        "NUMBA_CACHE_DIR": str(tmp_path / "a file"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONPATH": str(tmp_path),
    }
    before = sorted(tmp_path.rglob("*"))
    program = "import densetide; print(densetide.IncrementalDBSCAN(1, 1).fit_predict([[0], [5]]))"
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True
    )
    assert (done.stdout, "no cache folder is writable" in done.stderr) == ("[0 1]\n", True)
    assert sorted(tmp_path.rglob("*")) == before
