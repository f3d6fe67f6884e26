import numpy as np
import pytest
from tree_check import check_tree

from densetide.index.editing import delete_row, insert_rows
from densetide.index.packing import pack
from densetide.runtime.jit import kernel


@kernel
def delete_rows(tree, rows):
    for row in rows:
        delete_row(tree, row)


def crowding(corners, X):
    """How many leaves' boxes hold the average row. It is 1 when no boxes overlap."""
    sample = X[:: len(X) // 500, None]
    return ((corners[:, 0] <= sample) & (sample <= corners[:, 1])).all(axis=2).sum(axis=1).mean()


AWKWARD = {
    "uniform": lambda random: random.random((5000, 2)),
    "one column": lambda random: random.random((5000, 1)),
    "wide": lambda random: random.normal(size=(2000, 100)),
    "all equal": lambda random: np.ones((5000, 3)),
    "a pile and an outlier": lambda random: np.vstack([np.ones((30_000, 2)), [[1e100, 0]]]),
    "every magnitude": lambda random: 10.0 ** random.uniform(-300, 150, (3000, 2)),
    "one unit in the last place apart": lambda random: 1 + random.integers(0, 2, (3000, 2)) * 2.0**-52,
    "one-hot": lambda random: np.eye(60)[random.integers(0, 60, 2000)],
    "one row": lambda random: np.zeros((1, 2)),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_packing_and_inserting_give_sound_trees(name):
    X = AWKWARD[name](np.random.default_rng(0))
    rows = np.arange(len(X))
    check_tree(pack(X, threads=2), rows)
    tree = insert_rows(pack(X[:0], capacity=len(X)), X, rows)
    check_tree(tree, rows)
    delete_rows(tree, rows[1::2].copy())
    check_tree(tree, rows[::2])


@pytest.mark.parametrize("order", ["random", "by one column", "along a line"])
def test_insertion_keeps_leaves_full_and_apart(order):
    X = np.random.default_rng(1).random((20_000, 2))
    X = {"random": X, "by one column": X[np.argsort(X[:, 0])], "along a line": np.sort(X, axis=0)}[order]
    rows = np.arange(len(X))
    corners = check_tree(insert_rows(pack(X[:0], capacity=len(X)), X, rows), rows)
    assert len(X) / len(corners) > 13
    assert crowding(corners, X) < 1.5


def test_long_churn_reuses_leaves_and_stays_packed():
    random = np.random.default_rng(2)
    X = random.random((205_000, 2)) + np.linspace(0, 10, 205_000)[:, None]  # the data drifts away
    tree, alive = pack(X[:5000], capacity=len(X)), np.arange(5000)
    for start in range(5000, len(X), 500):
        alive = random.permutation(alive)
        delete_rows(tree, alive[:500].copy())
        new = np.arange(start, start + 500)
        tree, alive = insert_rows(tree, X[new], new), np.append(alive[500:], new)
    corners = check_tree(tree, alive)
    assert tree.head[0]["leaves"] < 5000 / 10
    assert crowding(corners, X[alive]) < 1.3


def test_an_emptied_tree_takes_rows_again():
    X = np.random.default_rng(3).random((3000, 2))
    tree, rows = pack(X), np.arange(3000)
    delete_rows(tree, rows)
    check_tree(tree, [])
    check_tree(insert_rows(tree, X, rows), rows)
