"""Keep the first rows, until whatever the settings leave open has been chosen for good.

The summary is always that of all rows, learned under the choice made from those up to the last *milestone*.
So it depends on the rows alone, never on how they were cut into calls. It is brought up to date only
when it is read, so that a caller who just learns pays for one choice.
"""

import numpy as np

from densetide.core.clock import Clock
from densetide.core.metrics import Space
from densetide.dbscan.borders import Reach, nearest_cores
from densetide.dbscan.clustering import NOISE
from densetide.index.packing import mark_rows, pack
from densetide.runtime.interrupts import uninterrupted
from densetide.stream.choosing import choose
from densetide.stream.leaders import living, to_summary
from densetide.stream.memory import Memory
from densetide.stream.online import Arrivals
from densetide.stream.settings import AUTO, Choice, Settings

LAST_MILESTONE = 4096


def milestone(count: int) -> int:
    """The last milestone that so many rows have reached: each of the first 16, then eight to a doubling."""
    dropped = max(count.bit_length() - 4, 0)
    return min(count >> dropped << dropped, LAST_MILESTONE)


def begin(settings: Settings, space: Space, rows: Arrivals, clock: Clock) -> Memory:
    """An empty memory for such rows. If anything is left open, its choice is a stand-in."""
    unscaled = settings.scale is not None and space.shift is None
    unwhitened = settings.metric == "mahalanobis" and settings.covariance is None
    is_open = AUTO in (settings.eps, settings.min_weight) or unscaled or unwhitened
    choice = Choice(space, 1.0, 1.0) if is_open else choose(settings, space, rows, 1)
    memory = Memory.empty(settings, choice, clock, rows.values.shape[1])
    memory.first_rows = () if is_open else None
    return memory


def keep(memory: Memory, rows: Arrivals) -> Arrivals:
    """Set aside a copy of the rows that the warm-up has room for. Returns the others."""
    assert memory.first_rows is not None
    values, weights, times = rows.between(0, LAST_MILESTONE - memory.rows)
    kept = Arrivals(values.copy(), weights.copy() if len(weights) else np.ones(len(values)), times.copy())
    memory.first_rows += (kept,)
    memory.waiting, memory.outcome = memory.waiting + len(values), None
    if len(times):
        memory.newest_waiting = max(memory.newest_waiting, float(times.max()))
    return rows.between(len(values), None)


def joined(pieces: tuple[Arrivals, ...]) -> Arrivals:
    return pieces[0] if len(pieces) == 1 else Arrivals(*map(np.concatenate, zip(*pieces, strict=True)))


def catch_up(old: Memory, settings: Settings, space: Space, threads: int) -> Memory:
    """The memory with no row waiting: the same one, or a new one if a milestone was passed."""
    assert old.first_rows is not None
    reached = milestone(old.rows)
    if reached == milestone(old.rows - old.waiting):
        with uninterrupted():
            old.take_in(_latest(old.first_rows, old.waiting), threads)
            old.waiting = 0
        return old
    first = joined(old.first_rows)
    new = Memory.empty(
        settings, choose(settings, space, first.between(0, reached), threads), old.clock, old.columns
    )
    new.first_rows, new.warned = (first,) if reached < LAST_MILESTONE else None, old.warned
    new.take_in(first, threads)
    _inherit_clusters(old, new)
    return new


def _latest(pieces: tuple[Arrivals, ...], count: int) -> Arrivals:
    """The last so many rows, without a copy of all the others."""
    start, covered = len(pieces), 0
    while covered < count:
        start -= 1
        covered += len(pieces[start].values)
    return joined(pieces[start:]).between(covered - count, None)


def _inherit_clusters(old: Memory, new: Memory) -> None:
    """Each relearned mini remembers the cluster that lay there, so that ids last through the warm-up."""
    new.roster, new.events = old.roster, old.events
    before, after = to_summary(old.leaders), living(new.leaders)[1]
    if len(old.roster.ids) and len(after):
        tree, space = pack(np.ascontiguousarray(before.means[:, 0])), old.choice.space
        mark_rows(tree, before.minis["cluster"] != NOISE)
        points = space.project(new.choice.space.unproject(new.leaders.means[after, 0]))
        nearest = nearest_cores(tree, Reach(old.rules.micro, 0.0), points, 1)
        new.leaders.minis["cluster"][after] = np.append(before.minis["cluster"], NOISE)[nearest]
