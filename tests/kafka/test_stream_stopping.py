"""How a stream on a topic ends. The blocks are scripted, so that each case cuts them where it must."""

import json

import pytest
from commands import densetide

from densetide.core.state import load_state
from densetide.io import rows_from_messages

OPTIONS = ["--id", "id", "--columns", "x,y", "--eps", 1, "--min-weight", 2, "--idle-exit", 0.05, "--json"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(messages, *options, stalled=None, markers=0):
        def follow_topic(url, layout, dialect, resume, config):
            offset = (resume or {}).get("offset", 0)
            while True:
                batch = messages[offset : offset + 600]
                block = rows_from_messages(batch, layout, dialect, "message {}".format)
                offset = offset + len(batch) if batch else len(messages) + markers
                block.position, block.stalled = {"offset": offset}, stalled
                yield block

        monkeypatch.setattr("densetide.io.kafka.follow_topic", follow_topic)
        return densetide("stream", "kafka://unused/points", *OPTIONS, "--state", "state", *options)

    return run


def messages(good, bad=0):
    rows = ({"id": "é" * (row >= good) + str(row), "x": 1, "y": 1} for row in range(good + bad))
    return [json.dumps(row, ensure_ascii=False).encode("cp1252") for row in rows]


@pytest.mark.parametrize(("good", "bad"), [(0, 3), (0, 5000), (700, 5000)])
def test_bad_messages_stop_the_run_and_are_read_with_the_right_option(run, tmp_path, good, bad):
    for _ in range(2):
        result = run(messages(good, bad), "--labels", "out.csv")
        assert result.code == 1
        assert len(result.err.splitlines()) < 30
    assert run(messages(good, bad), "--labels", "out.csv", "--encoding", "cp1252").facts["rows"] == good + bad
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 1 + good + bad


def test_ending_idle_while_stalled_saves_and_then_fails(run):
    result = run(messages(10), stalled="partition 1 has no leader")
    assert (result.code, result.err.strip()) == (1, "Error: partition 1 has no leader")
    assert run(messages(15)).facts["learned"] == 5


def test_a_place_that_moves_without_rows_is_saved_at_a_checkpoint(run, monkeypatch):
    run(messages(10))
    saved = []
    monkeypatch.setattr(
        "densetide.jobs.stream.save_state", lambda state, _: saved.append(str(state.facts["notes"]))
    )
    run(messages(10), "--checkpoint", 0, markers=1)
    assert load_state("state").facts["notes"]["positions"] == {"kafka:points": {"offset": 10}}
    assert ["'offset': 11" in notes for notes in saved] == [True, True]
