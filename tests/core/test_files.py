"""Files are replaced whole, last through a power cut, and leave no drafts behind."""

import errno
import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from densetide.core.files import locked, replacing

WRITER = """
import sys
from densetide.core.files import replacing
with replacing(sys.argv[1]) as file:
    file.write(b"theirs")
    print(flush=True)
    sys.stdin.read()
"""


def start_writing(path):
    """A process that is in the middle of a write, until its input ends."""
    process = subprocess.Popen(
        [sys.executable, "-c", WRITER, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert process.stdout.readline() == b"\n"
    return process


def kill_while_writing(path):
    process = start_writing(path)
    process.kill()
    process.wait()
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    (draft,) = path.parent.glob(f".{path.name}.*.draft")
    return draft


def write(path, contents=b"ours"):
    with replacing(path) as file:
        file.write(contents)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_next_write_removes_the_draft_of_a_killed_one(tmp_path):
    kill_while_writing(tmp_path / "labels.csv")
    write(tmp_path / "labels.csv")
    assert names(tmp_path) == ["labels.csv"]


def test_the_draft_of_a_file_that_is_never_written_again_goes_after_a_day(tmp_path):
    old, recent = kill_while_writing(tmp_path / "monday.csv"), kill_while_writing(tmp_path / "friday.csv")
    (tmp_path / ".notes.draft").touch()
    for path in (old, tmp_path / ".notes.draft"):
        os.utime(path, (0, 0))
    write(tmp_path / "saturday.csv")
    assert names(tmp_path) == [recent.name, ".notes.draft", "saturday.csv"]


def test_the_draft_of_a_live_process_stays(tmp_path):
    process = start_writing(tmp_path / "state")
    with locked(tmp_path / "state"):
        write(tmp_path / "state")
    process.communicate()
    assert (process.returncode, (tmp_path / "state").read_bytes()) == (0, b"theirs")


def test_threads_that_write_one_file_keep_each_others_drafts(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, [tmp_path / "state"] * 200))
    assert names(tmp_path) == ["state"]


def test_new_folders_are_synced_and_then_the_new_name(tmp_path, monkeypatch):
    target, synced = tmp_path / "a" / "b" / "state", []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, target.exists())))
    write(target)
    before = [(path.stat().st_ino, False) for path in (tmp_path / "a", tmp_path, target)]
    assert synced == [*before, (target.parent.stat().st_ino, True)]


def fail_on_folders(monkeypatch, code):
    def fsync(file):
        if stat.S_ISDIR(os.fstat(file).st_mode):
            raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fsync)


def test_a_file_system_that_cannot_sync_folders_is_written_to(tmp_path, monkeypatch):
    fail_on_folders(monkeypatch, errno.EINVAL)
    write(tmp_path / "state")
    assert (tmp_path / "state").read_bytes() == b"ours"


def test_a_folder_that_fails_to_sync_is_reported(tmp_path, monkeypatch):
    fail_on_folders(monkeypatch, errno.EIO)
    with pytest.raises(OSError, match=r"cannot write .*state: Input/output error"):
        write(tmp_path / "state")
