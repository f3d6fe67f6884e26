"""Seeded histories of refreshes, undos, retunes, exports and kills, in every store."""

import os

import numpy as np
import pytest
import reference
from model.homes import FIRST, assert_exact, changes_between, cores

KEPT = 4
STEPS = ["refresh"] * 7 + ["undo"] * 3 + ["retune"] * 2


class History:
    def __init__(self, home, seed):
        self.home, self.random, self.text_ids = home, np.random.default_rng(seed), seed % 2
        self.issued, self.used = 0, set()
        self.runs = {}  # the rows, the settings and the labels after each
        rows = self.changed({}, 150)
        home.refresh(rows, **FIRST, keep_runs=KEPT)
        self.note(rows, (1.0, 3))

    def place(self):
        """On a grid, so that rows are often equal or exactly eps apart."""
        return (
            (None, None)
            if self.random.random() < 0.05
            else tuple((self.random.integers(0, 28, 2) / 2).tolist())
        )

    def changed(self, rows, inserts):
        share = self.random.choice([0, 0.03, 0.3])
        rows = {id: place for id, place in rows.items() if self.random.random() >= share}
        rows |= {id: self.place() for id in rows if self.random.random() < share / 2}
        self.issued += inserts
        ids = (f"row {n}" if self.text_ids else 3 * n for n in range(self.issued - inserts, self.issued))
        return rows | {id: self.place() for id in ids}

    def step(self, kind, is_killed):
        last = len(self.runs)
        (rows, settings, _), restored = self.runs[last], None
        killed_after = int(self.random.choice([0, 2, 5, 1000])) if is_killed else None
        if kind == "refresh":
            rows = self.changed(rows, int(self.random.choice([1, 5, 40])))
            self.home.refresh(rows, killed_after)
        elif kind == "undo":
            to_run = int(self.random.integers(max(last - KEPT, 1), last + 1))
            rows, settings, restored = self.runs[to_run]
            self.home.run("undo", killed_after, to_run=to_run)
        else:
            settings = float(self.random.choice([0.5, 1, 1.2, 1.5])), int(self.random.choice([2, 3, 5]))
            self.home.run("retune", killed_after, eps=settings[0], min_samples=settings[1])
        if self.home.run("info").run > last:
            self.note(rows, settings, restored)
        elif not is_killed:
            assert (rows, settings) == self.runs[last][:2]
        self.check_the_past()

    def note(self, rows, settings, restored=None):
        labels, old = self.home.published(), self.runs.get(len(self.runs), [{}] * 3)[2]
        assert_exact(labels, rows, *settings)
        if restored is None:  # an id goes on in its heir or ends, and a new one was never seen
            reference.assert_ids_last(cores(old), cores(labels), self.used)
        else:
            assert labels == restored
        events = {
            (kind, cluster, tuple(others)) for _, _, kind, cluster, others, _ in self.home.export("events")
        }
        assert events == reference.events(cores(old), cores(labels))
        self.used |= set(cores(labels).values())
        self.runs[len(self.runs) + 1] = rows, settings, labels

    def check_the_past(self):
        last = len(self.runs)
        assert self.home.published() == self.home.labels() == self.runs[last][2]
        since, until = sorted(self.random.integers(max(last - KEPT, 1), last + 1, 2).tolist())
        assert self.home.labels(run=since) == self.runs[since][2]
        changes = self.home.export("changes", since=since, run=until)
        assert sorted(changes) == changes_between(self.runs[since][2], self.runs[until][2])


@pytest.mark.parametrize("seed", range(int(os.environ.get("DENSETIDE_HISTORIES", 2))))
def test_a_history(home, seed):
    history = History(home, seed)
    for number, kind in enumerate(history.random.permutation(STEPS).tolist()):
        history.step(kind, is_killed=number % 5 == 2)
    assert len(history.runs) > KEPT + 1  # so the oldest were forgotten
