"""Whether a cluster comes apart when it loses one core row.

The lost row's core neighbours are the *seeds*. Usually they are linked among themselves, and nothing
more is read. Otherwise a search starts from each group of seeds and the searches take turns; those
that meet unite, and one that runs dry is a piece that broke off. The last one standing is never
finished, so the cost is that of the smaller side (Kim et al., DISC, ICDE 2021).
"""

import numpy as np

from densetide.exact.ledger import assign, new_part
from densetide.exact.region import Scene
from densetide.index.distance import LEAF, is_tight, rows_near
from densetide.index.search import WALK, next_leaf_near, start_at_root
from densetide.index.tree import NONE, box_of, flag
from densetide.runtime.jit import helper
from densetide.runtime.primitives import column, first_lane, lanes, scratch


@helper
def split_if_cut(scene: Scene, leaves: int, home: int) -> None:
    """``scene.region`` holds the lost row's neighbours, in so many leaves; ``home`` is its own leaf."""
    searches = _start_searches(scene, leaves, home)
    visits = _race(scene, searches) if searches > 1 else searches
    for at in range(visits):
        slot = scene.visits[at].slot
        part = scene.searches[_search_of(scene, scene.owners[slot] - 1)].part
        if part != NONE:
            assign(scene.ledger, scene.tree.rows[slot], part, True)
        scene.owners[slot] = 0


@helper
def _start_searches(scene: Scene, leaves: int, home: int) -> int:
    """Start one search for each group of seeds that are linked among themselves; return how many.

    The first ``pending`` records of the region are those with seeds that no group has reached.
    """
    tree, region, tally = scene.tree, scene.region, scene.ledger.tally[0]
    pending = searches = 0
    for at in range(leaves):
        leaf, seeds = region[at].leaf, region[at].rows & tree.leaves[region[at].leaf].marked
        if seeds:
            region[pending].leaf, region[pending].rows, region[pending].frontier = leaf, seeds, 0
            if leaf == home:  # a seed close to the lost row reaches nearly all the others at once
                _swap(region, 0, pending)
            pending += 1
    leaves = pending
    while pending and tally.budget > 0:
        search, region[0].frontier = scene.searches[searches], region[0].rows & -region[0].rows
        search.joined_to, search.first, search.part = searches, NONE, NONE
        _visit(scene, searches, region[0].leaf * LEAF + first_lane(region[0].rows), searches)
        searches, at = searches + 1, 0
        while pending and at < leaves and tally.budget > 0:
            frontier = region[at].frontier
            if frontier:
                region[at].frontier = frontier & (frontier - 1)
                tally.budget = tally.budget - pending - at // 16
                pending = _reach_seeds(
                    scene, pending, column(tree.points[region[at].leaf], first_lane(frontier))
                )
            at = 0 if frontier else at + 1
    return searches


@helper
def _reach_seeds(scene: Scene, pending: int, point: np.ndarray) -> int:
    """Move the seeds beside a point to the frontier; return how many records are still pending."""
    tree, ball = scene.tree, scene.density.ball
    for at in range(pending - 1, -1, -1):
        near = scene.region[at]
        reached = rows_near(tree.points[near.leaf], near.rows, point, ball)
        if reached and reached != near.rows:
            low, high = box_of(tree, tree.leaves[near.leaf].entry)
            reached = near.rows if is_tight(low, high, ball) else reached
        near.rows, near.frontier = near.rows & ~reached, near.frontier | reached
        if not near.rows:
            pending -= 1
            _swap(scene.region, at, pending)
    return pending


@helper
def _swap(region: np.ndarray, first: int, second: int) -> None:
    one, other = region[first], region[second]
    one.leaf, other.leaf = other.leaf, one.leaf
    one.rows, other.rows = other.rows, one.rows
    one.frontier, other.frontier = other.frontier, one.frontier


@helper
def _race(scene: Scene, searches: int) -> int:
    """Run the searches until one is left, or the budget is spent; return how many rows they met."""
    running = visits = searches
    turn = 0
    while running > 1 and scene.ledger.tally[0].budget > 0:
        turn = turn + 1 if turn + 1 < searches else 0
        search = scene.searches[turn]
        if search.joined_to != turn or search.part != NONE:
            continue
        if search.first == NONE:
            search.part, running = new_part(scene.ledger), running - 1
        else:
            slot, search.first = scene.visits[search.first].slot, scene.visits[search.first].next
            visits, met = _expand(scene, turn, slot, visits)
            running -= met
    return visits


@helper
def _expand(scene: Scene, search: int, slot: int, visits: int) -> tuple[int, int]:
    """Take in one core's neighbours. Returns the new count of visits, and of searches that were met."""
    tree, ball, tally = scene.tree, scene.density.ball, scene.ledger.tally[0]
    walk, point = scratch(WALK, np.int32), column(tree.points[slot // LEAF], slot % LEAF)
    met = neighbours = 0
    start_at_root(tree, walk, (point, point), ball)
    while True:
        leaf = next_leaf_near(tree, walk, point, ball)
        if leaf == NONE:
            break
        rows = rows_near(tree.points[leaf], tree.leaves[leaf].used, point, ball)
        tally.budget -= 1
        flag(tree, leaf, rows & ~tree.leaves[leaf].marked)  # border rows follow their core
        for lane in lanes(rows & tree.leaves[leaf].marked):
            owner, neighbours = scene.owners[leaf * LEAF + lane] - 1, neighbours + 1
            if owner == NONE:
                _visit(scene, search, leaf * LEAF + lane, visits)
                visits += 1
            elif owner != search and _search_of(scene, owner) != search:
                _absorb(scene, search, _search_of(scene, owner))
                met += 1
    tally.queries, tally.budget = tally.queries + 1, tally.budget - 16 - neighbours // 4
    return visits, met


@helper
def _visit(scene: Scene, search: int, slot: int, visit: int) -> None:
    scene.owners[slot], scene.visits[visit].slot, scene.visits[visit].next = search + 1, slot, NONE
    _enqueue(scene, search, visit, visit)


@helper
def _absorb(scene: Scene, search: int, other: int) -> None:
    scene.searches[other].joined_to = search
    if scene.searches[other].first != NONE:
        _enqueue(scene, search, scene.searches[other].first, scene.searches[other].last)


@helper
def _enqueue(scene: Scene, search: int, first: int, last: int) -> None:
    queue = scene.searches[search]
    if queue.first == NONE:
        queue.first = first
    else:
        scene.visits[queue.last].next = first
    queue.last = last


@helper
def _search_of(scene: Scene, search: int) -> int:
    searches = scene.searches
    while searches[search].joined_to != search:
        searches[search].joined_to = searches[searches[search].joined_to].joined_to
        search = searches[search].joined_to
    return search
