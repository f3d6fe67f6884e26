"""A state file holds the old model or the new, whatever stops a commit and whoever else is using the file."""

import os
import resource
import shutil
import signal
import sqlite3
import stat
import sys
import tempfile
import traceback
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import pytest
from commands import densetide
from state_files import contents, night, nights

from densetide import history, info, load, refresh, retune, undo
from densetide.model import database, file
from densetide.model.opening import open_file

RELEASED = Path(__file__).parent / "fixtures" / "released" / "integer-ids" / "state"
NOBODY = 65534
STATE, JOURNAL = Path("state"), Path("state-journal")


@pytest.fixture(autouse=True)
def _in_a_folder_and_in_place(monkeypatch):
    """Another user may enter the folder, unlike pytest's own. Files this small are not usually edited in place."""
    monkeypatch.setattr(file, "REWRITTEN_BYTES", 0)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        monkeypatch.chdir(folder)
        yield
        monkeypatch.undo()


def in_child(*steps):
    """Returns the exit code of a forked process: minus the signal that killed it, or 130 after Ctrl-C."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        for step in steps:
            step()
    except KeyboardInterrupt:
        os._exit(130)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def signal_at(line, sent):
    """A step, after which the so-manyth line of the code that writes files gets a signal."""

    def trace(frame, event, argument):
        nonlocal line
        if not frame.f_code.co_filename.endswith(("model/file.py", "core/files.py")):
            return None
        line -= event == "line"
        if line == 0 and event == "line":
            signal.raise_signal(sent)
        return trace

    return lambda: sys.settrace(trace)


def limit_files(size, handler=signal.SIG_DFL):
    """A step, after which a write past this offset kills the process, even inside SQLite; or fails."""

    def limit():
        signal.signal(signal.SIGXFSZ, handler)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return limit


def as_plain_user():
    if os.getuid() == 0:  # root may write anything
        os.setuid(NOBODY)


def beside():
    """What lies beside the state, but for the lock."""
    return [path.name for path in Path().glob("*state?*") if path.suffix != ".lock"]


def next_night():
    return refresh("next.csv", STATE, id="id", columns="x,y", eps=0.5, min_samples=3)


def update_and_save():
    model = load(STATE)
    model.update([[1, 1]], [1000])
    model.save(STATE)


COMMITS = {
    "first write": (None, next_night),
    "refresh": ("made", next_night),
    "migration": (RELEASED, lambda: refresh("next.csv", STATE)),
    "undo": ("made", lambda: undo(STATE, to_run=1)),
    "retune": ("made", lambda: retune(STATE, eps=0.7)),
    "save": ("made", update_and_save),
}


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)])
@pytest.mark.parametrize("name", COMMITS)
def test_a_signal_at_any_point_leaves_the_old_model_or_the_new(name, sent, code):
    (source, commit), seen = COMMITS[name], set()
    nights("made", 2)
    night(2, path="next.csv")

    def start_again():
        return shutil.copy(source, STATE) if source else STATE.unlink(missing_ok=True)

    start_again()
    old = contents(STATE)
    commit()
    new = contents(STATE)
    for line in count(1, 7):
        start_again()
        if (ended := in_child(signal_at(line, sent), commit)) == 0:
            break
        assert ended == code
        assert sent == signal.SIGKILL or not beside()
        found = contents(STATE)
        assert found in (old, new), line
        seen.add(found == old)
        if found == old:
            commit()
            assert (len(history(STATE).runs), beside()) == (len(new[2]), [])
    assert seen == {True, False}


@pytest.fixture
def large():
    """A state that is much larger than the journal of ``next_night``. Returns what it holds, and will hold."""
    nights("made", 2, rows=2500)
    Path("next.csv").write_text("id,x,y\n99999,1,1\n")
    shutil.copy("made", STATE)
    old = contents(STATE)
    next_night()
    new = contents(STATE)
    shutil.copy("made", STATE)
    return old, new


def kills():
    """Kill commits as they write ever further into the file. Yields after each that has left it half written."""
    made, torn = Path("made").read_bytes(), 0
    for size in range(4096, len(made), len(made) // 6):
        STATE.write_bytes(made)
        JOURNAL.unlink(missing_ok=True)
        assert in_child(limit_files(size), next_night) in (0, -signal.SIGXFSZ)
        if JOURNAL.exists() and STATE.read_bytes() != made:
            torn += 1
            yield
    assert torn


def test_a_kill_inside_a_commit_is_rolled_back_by_any_command(large):
    for _ in kills():
        assert (contents(STATE), beside()) == (large[0], [])
        next_night()
        assert contents(STATE) == large[1]


def test_after_a_kill_a_copy_without_the_journal_is_never_wrong(large):
    for _ in kills():
        try:
            assert contents(shutil.copy(STATE, "copy")) in large
        except ValueError as error:
            assert "copy is damaged" in str(error)


@pytest.mark.parametrize("backup", ["older", "other", RELEASED], ids=["older", "other", "format 1"])
def test_after_a_kill_a_backup_can_take_the_place_of_the_state(large, backup):
    nights("older", 1, rows=2500)
    nights("other", 3)
    expected = contents(backup)
    for _ in kills():
        shutil.copy(backup, STATE)
        assert contents(STATE) == expected
        assert STATE.read_bytes() == Path(backup).read_bytes()
        assert (refresh("next.csv", STATE).inserted, beside()) == (1, [])


def test_after_a_kill_the_state_can_be_deleted_and_made_again(large):
    for _ in kills():
        STATE.unlink()
        next_night()
        assert (len(contents(STATE)[0]), beside()) == (1, [])


def test_a_user_who_may_only_read_can_read_even_after_a_kill(large):
    def read():
        assert list(load(STATE).assignments()) == large[0][0]

    def read_as_plain_user():
        content = STATE.read_bytes()
        for path, mode in ((STATE, 0o444), (Path(), 0o555)):
            path.chmod(mode)
        ended = in_child(as_plain_user, read)
        for path, mode in ((STATE, 0o644), (Path(), 0o755)):
            path.chmod(mode)
        assert (ended, STATE.read_bytes()) == (0, content)

    read_as_plain_user()
    for _ in kills():
        read_as_plain_user()


@pytest.mark.parametrize("rewritten_bytes", [0, 1 << 30], ids=["in place", "rewritten"])
def test_a_file_that_may_not_grow_says_so_and_keeps_the_old_model(large, monkeypatch, rewritten_bytes):
    def refused():
        assert densetide("refresh", "more.csv", "--state", STATE).err.endswith("write state: File too large")

    monkeypatch.setattr(file, "REWRITTEN_BYTES", rewritten_bytes)
    night(2, rows=2500, path="more.csv")
    for size in (20_000, STATE.stat().st_size):
        assert in_child(limit_files(size, signal.SIG_IGN), refused) == 0
        assert (beside(), contents(STATE)) == ([], large[0])


def test_a_full_disk_says_so_and_keeps_the_old_model(large, monkeypatch):
    def connect(*given, connect=database.connect):
        (connection := connect(*given)).execute("PRAGMA max_page_count = 1")  # as SQLite meets a full disk
        return connection

    monkeypatch.setattr(database, "connect", connect)
    result = densetide("refresh", night(2, rows=2500), "--state", STATE)
    assert result.err.endswith("Error: cannot write state: No space left on device")
    assert (beside(), contents(STATE)) == ([], large[0])


def test_a_slow_reader_sees_one_moment_and_holds_up_no_run(large):
    with open_file(STATE) as model:
        assert next_night().run == 3
        assert next(model.table.parts()).oldest_first().labels.tolist() == [row[1] for row in large[0][0]]
        assert len(model.log()) == 2
    assert (contents(STATE), beside()) == (large[1], [])


def test_a_reader_waits_for_a_commit_and_leaves_its_journal(large, monkeypatch):
    monkeypatch.setattr(database, "WAIT_SECONDS", 0.05)
    with closing(sqlite3.connect(STATE, isolation_level=None)) as writer:
        writer.executescript("PRAGMA cache_size = 1; BEGIN EXCLUSIVE; DELETE FROM parts")
        assert "another program is using state" in densetide("info", STATE).err
        assert JOURNAL.exists()
    assert contents(STATE) == large[0]


@pytest.mark.parametrize("commit", [next_night, update_and_save])
def test_modes_and_links_are_kept(commit):
    nights("real", 1).chmod(0o640)
    night(1, path="next.csv")
    STATE.symlink_to("real")
    commit()
    assert (STATE.is_symlink(), stat.S_IMODE(STATE.stat().st_mode), info("real").run) == (True, 0o640, 2)


def test_a_backup_that_is_a_hard_link_is_left_as_it_was(large):
    os.link(STATE, "backup")
    next_night()
    assert (contents("backup"), contents(STATE)) == large


def test_a_read_only_state_in_a_folder_of_ones_own_is_replaced_like_any_file(large):
    STATE.chmod(0o444)
    for path in (Path(), *Path().iterdir()):
        with suppress(PermissionError):
            os.chown(path, NOBODY, -1)
    assert in_child(as_plain_user, next_night) == 0
    assert (contents(STATE), stat.S_IMODE(STATE.stat().st_mode)) == (large[1], 0o444)


@pytest.mark.parametrize("source", ["made", RELEASED], ids=["format 2", "format 1"])
def test_a_stale_save_does_not_drop_the_runs_that_came_since(source):
    nights("made", 2)
    model = load(shutil.copy(source, STATE))
    model.update([[1, 1]], [1000])
    refresh(night(2), STATE)
    moved_on = contents(STATE)
    with pytest.raises(ValueError, match="state has had run 3 since this model was loaded"):
        model.save(STATE)
    assert contents(STATE) == moved_on
    model.save("other")
    assert [run.kind for run in history("other").runs] == ["refresh", "refresh", "save"]


def test_ctrl_c_in_a_save_does_not_make_the_next_one_stale():
    def save_twice(line):
        model = load(STATE)
        model.update([[line, 1]], [1000])
        with pytest.raises(KeyboardInterrupt):
            signal_at(line, signal.SIGINT)()
            model.save(STATE)
            raise KeyboardInterrupt
        sys.settrace(None)
        model.save(STATE)

    nights(STATE, 1)
    lines = range(1, 200, 15)
    assert [in_child(lambda line=line: save_twice(line)) for line in lines] == [0] * len(lines)
    assert info(STATE).run == 1 + len(lines)
