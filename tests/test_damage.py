"""A state of format 2 that is damaged, crafted or no state at all is refused. Deleted rows leave its bytes."""

import io
import json
import sqlite3
import struct
import zlib
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from commands import densetide
from hypothesis import given, settings
from hypothesis import strategies as st
from state_files import contents, night, nights

from densetide import export, history, info, load, refresh, retune, undo
from densetide.core.state import read_state
from densetide.model import file
from densetide.model.file import FileStore
from densetide.model.parts import Key, pack

REFUSED = r"damaged|not a densetide state|newer"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored_parts(path):
    with closing(sqlite3.connect(path)) as connection:
        rows = connection.execute("SELECT kind, number, data FROM parts WHERE kind != 'catalogue'")
        return {Key(kind, number): data for kind, number, data in rows}


def unpacked(key, data):
    """As docs/state-format.md has it."""
    if key.kind in ("page", "run"):
        return data if key.kind == "page" else zlib.decompress(data)
    return pa.decompress(data[8:-4], struct.unpack_from("<Q", data)[0], "zstd", asbytes=True)


def edit_with_sql(script):
    with closing(sqlite3.connect("state")) as connection:
        connection.executescript(script)


def test_a_flipped_bit_or_a_cut_is_refused_or_changes_nothing():
    content, expected, refused = nights("made", 2, rows=20).read_bytes(), contents("made"), 0
    used = np.flatnonzero(np.frombuffer(content, np.uint8))
    headers = [
        start + at
        for start in range(0, len(content), 8192)
        for at in (range(0, 14, 2) if start else range(15, 112, 2))
    ]
    places = sorted({*headers, *used[::47].tolist(), *range(len(content) - 150, len(content), 5)})
    flipped = (content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :] for at in places)
    for damaged in (*flipped, *(content[:at] for at in (*range(0, len(content), 4096), 15, 99, -1))):
        Path("state").write_bytes(damaged)
        try:
            assert contents("state") == expected
        except ValueError as error:
            assert any(words in str(error) for words in REFUSED.split("|")), error
            refused += 1
    assert refused > len(places) / 2


@pytest.mark.parametrize(
    "script",
    [
        "DELETE FROM parts WHERE kind = 'run' AND number = 1",
        "DELETE FROM parts WHERE kind = 'catalogue'",
        "UPDATE parts SET data = (SELECT data FROM parts WHERE kind = 'past' AND number = 2) WHERE kind = 'past'",
        "UPDATE parts SET data = 7 WHERE kind = 'page'",
        "UPDATE parts SET chunk = 1 WHERE kind = 'head'",
        "CREATE TRIGGER trap AFTER INSERT ON parts BEGIN DELETE FROM parts; END",
        """DROP TABLE parts; CREATE VIEW parts (kind, number, chunk, data) AS
           WITH RECURSIVE endless (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM endless)
           SELECT 'catalogue', 0, n, zeroblob(1e8) FROM endless""",
    ],
    ids=["a run", "the list", "another's bytes", "no bytes", "a chunk", "a trigger", "an endless view"],
)
def test_a_state_that_was_edited_with_sql_is_refused(script):
    nights("state", 3)
    edit_with_sql(script)
    with pytest.raises(ValueError, match="state is damaged"):
        load("state")


def test_a_newer_format_is_named():
    nights("state", 1)
    edit_with_sql("PRAGMA user_version = 3")
    assert "format 3, newer" in densetide("info", "state").err


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_a_database_of_ones_own_is_refused_untouched(journal):
    edit_with_sql(
        f"PRAGMA journal_mode = {journal}; CREATE TABLE parts (name); INSERT INTO parts VALUES ('nut')"
    )
    content = Path("state").read_bytes()
    first = ["refresh", night(0), "--columns", "x,y", "--eps", 1, "--state"]
    for command in (first, ["stream", *first[1:]], ["info"], ["history"], ["undo"], ["retune", "--eps", 2]):
        assert "state is not a densetide state file" in densetide(*command, "state").err
    assert (Path("state").read_bytes(), list(Path().glob("state-*"))) == (content, [])


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("parts"))
        return stored_parts(nights("state", 3))


def spoil_a_fact(facts, draw):
    name = draw(st.sampled_from(sorted(facts) if isinstance(facts, dict) else range(len(facts))))
    if isinstance(facts[name], dict | list) and facts[name] and draw(st.integers(0, 5)):
        spoil_a_fact(facts[name], draw)
    else:
        facts[name] = draw(st.sampled_from([None, -1, 0, 10**15, 10**30, 1e308, "x", [], {}]))


def spoiled(key, data, draw):
    if key.kind == "run":
        spoil_a_fact(facts := json.loads(unpacked(key, data)), draw)
        return zlib.compress(json.dumps(facts).encode())
    state = read_state(io.BytesIO(unpacked(key, data)), "")
    if state.facts and draw(st.booleans()):
        spoil_a_fact(state.facts, draw)
    else:
        array = state.arrays.pop(name := draw(st.sampled_from(sorted(state.arrays))))
        value = np.array(draw(st.sampled_from([-7, 0, 2**30]))).astype(array.dtype)
        harmed = [array[1:], array.astype(np.int32), array[None], np.full_like(array, value)]
        state.arrays |= draw(st.sampled_from([{}, *({name: each} for each in harmed)]))
    return pack(state)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=150)
@given(data=st.data())
def test_a_state_whose_parts_disagree_under_right_checksums_is_refused_or_works(parts, data):
    key = data.draw(st.sampled_from(sorted(key for key in parts if key.kind != "page")))
    crafted = parts | {key: spoiled(key, parts[key], data.draw)}
    outputs = {name: f"{name}.csv" for name in ("labels", "changes", "events", "clusters")}
    for command in (
        lambda: (info("state"), history("state", cluster=0)),
        lambda: load("state").predict(np.ones((40, 2))),
        lambda: export("state", run=2, since=1, **outputs),
        lambda: undo("state", to_run=1),
        lambda: retune("state", eps=1),
        lambda: refresh(night(3), "state", keep_runs=1),
    ):
        FileStore("state").replace(crafted.items())
        with suppress(ValueError):  # a crash, a hang or any other error fails the test
            command()


@pytest.mark.parametrize("writer", ["in place", "rewritten", "save"])
def test_a_row_that_was_deleted_before_the_kept_runs_is_gone_from_the_bytes(writer, monkeypatch):
    monkeypatch.setattr(file, "REWRITTEN_BYTES", 0 if writer == "in place" else 1 << 30)
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        random.random((3000, 2)) * 40, [random.bytes(8).hex() for _ in range(3000)], ["x", "y"]
    )
    rows.rename_axis("id").reset_index()[:2000].to_parquet("in.parquet")
    refresh("in.parquet", "state", id="id", columns="x,y", eps=1, min_samples=3, keep_runs=2)

    def traces(some):
        everything = b"".join(
            [Path("state").read_bytes(), *(unpacked(*part) for part in stored_parts("state").items())]
        )
        signs = [*(id.encode() for id in some.index), *(value.tobytes() for value in some.to_numpy().ravel())]
        return sum(sign in everything for sign in signs)

    for step in range(1, 9):
        kept = rows[100 * step : 2000 + 100 * step]
        if writer == "save":
            (model := load("state")).sync(kept, kept.index)
            model.save("state")
        else:
            kept.rename_axis("id").reset_index().to_parquet("in.parquet")
            refresh("in.parquet", "state", snapshot=True)
        assert traces(rows[100 * (step - 1) : 100 * step]) == 300
        assert traces(rows[: 100 * max(step - 2, 0)]) == 0
