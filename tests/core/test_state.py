"""State files: damage is refused, and what an earlier version stored still opens."""

import json
import pickle
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from densetide import load
from densetide.core.state import load_state, save_state

FIXTURES = Path(__file__).parents[1] / "fixtures"
STATES = sorted(FIXTURES.glob("*.state"))


def test_an_exact_state_of_format_1_opens_whole():
    model = load(FIXTURES / "exact-1.state")
    assert list(model.assignments()) == [("a", 0, True), ("007", 0, True), ("d", 2, True), ("é", -1, False)]
    assert (model.eps, model.min_samples, model.window) == ("1km", 2, "30d")
    assert [event[:2] for event in model.events_] == [("born", 2), ("died", 1)]
    changes = model.update([[50, 50.001]], ["f"], times=np.datetime64("2020-02-01"))
    assert [event[:2] for event in changes.events] == [("born", 3), ("died", 0)]


def test_a_stream_state_of_format_1_opens_whole():
    model = load(FIXTURES / "stream-1.state")
    assert model.leaders_.weight.tolist() == pytest.approx([4, 8])
    assert model.predict([[0, 0], [10, 10], [5, 5]]).tolist() == [0, 1, -1]
    assert [event[:2] for event in model.partial_fit([[10, 10]], times=[20]).events_] == [("died", 0)]


@pytest.mark.parametrize("source", STATES, ids=lambda path: path.stem)
def test_every_flipped_bit_and_every_cut_is_refused(source, tmp_path):
    content, path = source.read_bytes(), tmp_path / "state"
    flipped = (
        content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :] for at in range(len(content))
    )
    for damaged in (*flipped, *(content[:at] for at in range(0, len(content), 7)), content + b"\0"):
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"damaged|not a densetide state|newer"):
            load(path)


def test_a_pickle_is_refused_without_being_run(tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    (tmp_path / "state").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(ValueError, match="not a densetide state"):
        load(tmp_path / "state")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("version", "array", "message"),
    [(3, {}, "format 3, newer"), (1, {"shape": [10**15]}, "damaged"), (1, {"dtype": "|O"}, "damaged")],
)
def test_a_file_with_a_right_checksum_is_still_checked(version, array, message, tmp_path):
    arrays = [{"name": "coordinates", "dtype": "<f8", "shape": [0]} | array]
    header = json.dumps({"engine": "exact", "facts": {}, "arrays": arrays}).encode()
    content = b"DENSETIDE\r\n\0" + struct.pack("<IQ", version, len(header)) + header
    (tmp_path / "state").write_bytes(content + struct.pack("<I", zlib.crc32(content)))
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "state")


def spoil_a_fact(facts, draw):
    name = draw(st.sampled_from(sorted(facts)))
    if isinstance(facts[name], dict) and facts[name] and draw(st.integers(0, 5)):
        spoil_a_fact(facts[name], draw)
    else:
        facts[name] = draw(st.sampled_from([None, -1, 0, 10**30, 1e308, "x", [], {}]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=400)
@given(source=st.sampled_from(STATES), data=st.data())
def test_a_state_whose_parts_disagree_is_refused_or_works(source, data, tmp_path_factory):
    state, path = load_state(source), tmp_path_factory.getbasetemp() / "spoiled"
    name, harm = data.draw(st.sampled_from(sorted(state.arrays))), data.draw(st.integers(0, 5))
    array = state.arrays.pop(name)
    if harm < 4:
        value = np.array(data.draw(st.sampled_from([-7, 0, 2**30]))).astype(array.dtype)
        state.arrays[name] = [array[1:], array.astype(np.int32), array[None], np.full_like(array, value)][
            harm
        ]
    elif harm == 4:
        state.arrays[name] = array
        spoil_a_fact(state.facts, data.draw)
    save_state(state, path)
    with suppress(ValueError):  # a crash, a hang or any other error fails the test
        model = load(path)
        assert len(model.predict(np.ones((40, 2)))) == 40
        model.partial_fit(
            np.ones((1, 2)),
            **(
                {"ids": ["a"], "times": np.datetime64("2020-01-09")}
                if "exact" in source.name
                else {"times": 11}
            ),
        )
        assert len(model.clusters_) == model.n_clusters_
