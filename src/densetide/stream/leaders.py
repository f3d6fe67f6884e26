"""The summary: micro leaders, each holding a few mini-micro leaders ("minis").

A mini keeps a weight, a mean and a variance in each of its *layers*. Layer 0 is the whole; with a
sliding window, the others are its panes. Fading is lazy: a row that arrives at time t is entered with
weight 2 ** ((t - origin) / half_life), and each pruning moves the origin to the present.
"""

from typing import NamedTuple

import numpy as np

from densetide.index.distance import Ball
from densetide.index.packing import pack
from densetide.index.tree import Tree, empty_tree, spare_rows
from densetide.runtime.jit import helper, inner_kernel
from densetide.runtime.vectors import SQUARES
from densetide.stream.spacing import distance

CHILDREN = 16  # minis in one micro leader, at most: with many columns each row would start its own
PANES = 10
# From so many micro leaders, or so many of their coordinates, a tree is faster than measuring them all.
_MANY, _MANY_VALUES = 512, 4096
WIDEST_UNINDEXED = 128
_NO_TREE = empty_tree(1, 0, 0)

# A ``serial`` is the number of the row that founded the leader.
MICRO = np.dtype([(name, "i8") for name in ("serial", "rows", "children")])
MINI = np.dtype([(name, "i8") for name in ("serial", "cluster")])
COUNTERS = [("rows", "i8"), ("weighed", "i8"), ("weight", "f8"), ("now", "f8"), ("origin", "f8")]
_HEAD = np.dtype(COUNTERS + [(name, "i8") for name in ("micros", "minis", "many", "moves")])


class Rules(NamedTuple):
    micro: Ball
    mini: Ball
    half_life: float  # infinite with a window
    gap: float  # the time between prunings; with a window, the length of a pane
    sparse: float  # minis this light are pruned; if negative, it is half of the mean row's weight
    dense: float
    max_leaders: int


class Leaders(NamedTuple):
    tree: Tree  # of the micro leaders' centres; it has no room until they are many
    roll: np.ndarray  # the numbers of the micro leaders, oldest first, and then those that are free
    micros: np.ndarray
    centres: np.ndarray  # (micros, columns)
    children: np.ndarray  # (micros, CHILDREN), oldest first
    spare: np.ndarray  # from position ``head.minis`` on, the numbers that are free for minis
    minis: np.ndarray
    weights: np.ndarray  # (minis, layers)
    means: np.ndarray  # (minis, layers, columns)
    variances: np.ndarray  # (minis, layers, 1), or one for each column under Mahalanobis
    head: np.ndarray  # one record


class Summary(NamedTuple):
    """The leaders as plain facts: micro leaders oldest first, and the minis of each in turn."""

    micros: np.ndarray
    centres: np.ndarray
    minis: np.ndarray
    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    counters: dict[str, float]


def empty_leaders(columns: int, layers: int, spreads: int, micros: int = 0, minis: int = 0) -> Leaders:
    """No leaders and no tree yet, and room for over twice so many leaders."""
    many = min(_MANY, _MANY_VALUES // columns) if columns <= WIDEST_UNINDEXED else 0
    micros = 2 * micros + spare_rows(64, columns) + many
    minis = 2 * minis + spare_rows(256, layers * columns) + 2 * many
    head = np.zeros(1, _HEAD)
    head["many"] = many
    return Leaders(
        _NO_TREE,
        np.arange(micros),
        np.zeros(micros, MICRO),
        np.empty((micros, columns)),
        np.empty((micros, CHILDREN), np.int32),
        np.arange(minis),
        np.empty(minis, MINI),
        np.empty((minis, layers)),
        np.zeros((minis, layers, columns)),
        np.zeros((minis, layers, spreads)),
        head,
    )


def from_summary(summary: Summary) -> Leaders:
    """Fresh working arrays, with a freshly packed tree if the micro leaders are many."""
    micros, (minis, layers, columns) = len(summary.micros), summary.means.shape
    leaders = empty_leaders(columns, layers, summary.variances.shape[2], micros, minis)
    for name, values in zip(Summary._fields[:-1], summary[:-1], strict=True):
        getattr(leaders, name)[: len(values)] = values
    counts, many = summary.micros["children"], leaders.head["many"][0]
    leaders.children[:micros] = (np.cumsum(counts) - counts)[:, None] + np.arange(CHILDREN)
    leaders.head[0] = (*(summary.counters[name] for name, _ in COUNTERS), micros, minis, many, 0)
    if micros < many:
        return leaders
    return leaders._replace(tree=pack(summary.centres, capacity=len(leaders.micros)))


@helper
def is_indexed(leaders: Leaders) -> bool:
    return len(leaders.tree.slots) > 0


def living(leaders: Leaders) -> tuple[np.ndarray, np.ndarray]:
    """The micro leaders, oldest first, and the minis of each in turn."""
    micros = leaders.roll[: leaders.head["micros"][0]].copy()
    minis = np.empty(leaders.head["minis"][0], np.int64)
    _list_minis(leaders.micros, leaders.children, micros, minis)
    return micros, minis


@inner_kernel
def _list_minis(records: np.ndarray, children: np.ndarray, micros: np.ndarray, minis: np.ndarray) -> None:
    count = 0
    for micro in micros:
        for child in range(records[micro].children):
            minis[count], count = children[micro, child], count + 1


def whole_of(layered: np.ndarray, minis: np.ndarray) -> np.ndarray:
    """``layered[minis, 0]``, several times faster."""
    return layered.reshape(-1, *layered.shape[2:]).take(minis * layered.shape[1], axis=0)


def to_summary(leaders: Leaders) -> Summary:
    micros, minis = living(leaders)
    return Summary(
        leaders.micros.take(micros),
        leaders.centres.take(micros, axis=0),
        leaders.minis.take(minis),
        leaders.weights.take(minis, axis=0),
        leaders.means.take(minis, axis=0),
        leaders.variances.take(minis, axis=0),
        {name: leaders.head[name][0].item() for name, _ in COUNTERS},
    )


def fading(leaders: Leaders, rules: Rules) -> float:
    """What turns the stored weights into present ones."""
    head = leaders.head[0]
    return 2.0 ** ((head["origin"] - head["now"]) / rules.half_life)


@helper
def absorb(leaders: Leaders, mini: int, layer: int, point: np.ndarray, weight: float) -> float:
    """Add weight at a point to one layer; return its share of the new total.

    A running mean and variance, unlike the paper's sums of squares, do not cancel far from the origin.
    """
    mean, variance = leaders.means[mini, layer], leaders.variances[mini, layer]
    leaders.weights[mini, layer] += weight
    share = weight / leaders.weights[mini, layer]
    if len(variance) == 1:
        variance[0] = (1 - share) * (variance[0] + share * distance(point, mean, SQUARES))
    else:
        for axis in range(len(point)):
            variance[axis] = (1 - share) * (variance[axis] + share * (point[axis] - mean[axis]) ** 2)
    if share == 1:  # whatever was there before must leave no trace in the rounding
        for axis in range(len(point)):
            mean[axis] = 0.0
    for axis in range(len(point)):
        mean[axis] += share * (point[axis] - mean[axis])
    return share
