"""The summary: micro leaders in an R*-tree, each holding a few mini-micro leaders ("minis").

A mini keeps a weight, a mean and a variance in each of its *layers*. Layer 0 is the whole; with a
sliding window, the others are its panes. Fading is lazy: a row that arrives at time t is entered with
weight 2 ** ((t - origin) / half_life), and each pruning moves the origin to the present.
"""

from typing import NamedTuple

import numpy as np

from densetide.index.distance import Ball
from densetide.index.packing import pack
from densetide.index.tree import NONE, Tree
from densetide.runtime.jit import helper, kernel
from densetide.runtime.vectors import SQUARES
from densetide.stream.spacing import distance

CHILDREN = 16  # minis in one micro leader, at most: with many columns each row would start its own
PANES = 10

# A ``serial`` is the number of the row that founded the leader. A free record links to the next.
MICRO = np.dtype([(name, "i8") for name in ("serial", "rows", "children", "next_free")])
MINI = np.dtype([(name, "i8") for name in ("serial", "cluster", "next_free")])
COUNTERS = [("rows", "i8"), ("weighed", "i8"), ("weight", "f8"), ("now", "f8"), ("origin", "f8")]
_HEAD = np.dtype(
    COUNTERS + [(name, "i8") for name in ("micros", "minis", "free_micro", "free_mini", "moves")]
)


class Rules(NamedTuple):
    micro: Ball
    mini: Ball
    half_life: float  # infinite with a window
    gap: float  # the time between prunings; with a window, the length of a pane
    sparse: float  # minis this light are pruned; if negative, it is half of the mean row's weight
    dense: float
    max_leaders: int


class Leaders(NamedTuple):
    tree: Tree  # of the micro leaders' centres
    micros: np.ndarray
    centres: np.ndarray  # (micros, columns)
    children: np.ndarray  # (micros, CHILDREN), oldest first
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


def empty_summary(columns: int, windowed: bool, by_column: bool) -> Summary:
    layers = 1 + PANES * windowed
    moments = (
        np.zeros((0, layers)),
        np.zeros((0, layers, columns)),
        np.zeros((0, layers, columns if by_column else 1)),
    )
    return Summary(
        np.zeros(0, MICRO),
        np.zeros((0, columns)),
        np.zeros(0, MINI),
        *moments,
        {name: 0 for name, _ in COUNTERS},
    )


def from_summary(summary: Summary) -> Leaders:
    """Working arrays with room for twice as many leaders, and a freshly packed tree."""
    micros, minis = len(summary.micros), len(summary.minis)

    def with_room(values: np.ndarray) -> np.ndarray:
        array = np.zeros((2 * len(values) + 256, *values.shape[1:]), values.dtype)
        array[: len(values)] = values
        return array

    counts = summary.micros["children"]
    children = ((np.cumsum(counts) - counts)[:, None] + np.arange(CHILDREN)).astype(np.int32)
    head = np.array([(*(summary.counters[name] for name, _ in COUNTERS), micros, minis, 0, 0, 0)], _HEAD)
    arrays = map(with_room, (summary.micros, summary.centres, children, *summary[2:6]))
    leaders = Leaders(pack(summary.centres, capacity=2 * micros + 256), *arrays, head)  # type: ignore[call-arg]
    for records, used, name in ((leaders.micros, micros, "free_micro"), (leaders.minis, minis, "free_mini")):
        records["next_free"][used:] = np.append(np.arange(used + 1, len(records)), NONE)
        head[name] = used
    return leaders


def living(leaders: Leaders) -> tuple[np.ndarray, np.ndarray]:
    """The micro leaders, oldest first, and the minis of each in turn."""
    micros = np.flatnonzero(leaders.micros["children"])
    micros = micros[np.argsort(leaders.micros["serial"][micros])]
    minis = np.empty(leaders.head["minis"][0], np.int64)
    _list_minis(leaders.micros, leaders.children, micros, minis)
    return micros, minis


@kernel
def _list_minis(records: np.ndarray, children: np.ndarray, micros: np.ndarray, minis: np.ndarray) -> None:
    count = 0
    for micro in micros:
        for child in range(records[micro].children):
            minis[count], count = children[micro, child], count + 1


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
