"""Algorithm 3: forget the leaders that have become sparse."""

import numpy as np

from densetide.index.editing import delete_row, move_row
from densetide.runtime.jit import helper, kernel
from densetide.stream.leaders import PANES, Leaders, Rules, absorb, is_indexed, living


@helper
def pane_of(time: float, rules: Rules) -> float:
    return np.floor(time / rules.gap)


@helper
def layer_of(pane: float) -> int:
    return 1 + int(pane % PANES)


@helper
def prune_leaders(leaders: Leaders, rules: Rules) -> None:
    """Bring every weight up to the present, then drop sparse minis, and micro leaders left with none."""
    head, windowed = leaders.head[0], leaders.weights.shape[1] > 1
    fade = 2.0 ** ((head.origin - head.now) / rules.half_life)
    sparse = rules.sparse if rules.sparse >= 0 else 0.5 * min(head.weight / max(head.weighed, 1), rules.dense)
    count, head.micros = head.micros, 0
    for at in range(count):
        micro = leaders.roll[at]
        record, kept = leaders.micros[micro], 0
        for child in range(record.children):
            mini = leaders.children[micro, child]
            leaders.weights[mini, 0] *= fade
            if windowed and leaders.weights[mini, 0]:
                _expire_panes(leaders, mini, pane_of(head.origin, rules), pane_of(head.now, rules))
            if leaders.weights[mini, 0] > (0 if windowed else sparse):
                leaders.children[micro, kept], kept = mini, kept + 1
            else:
                head.minis -= 1
                leaders.spare[head.minis] = mini
        record.children = kept
        if kept:
            recentre(leaders, micro)
            leaders.roll[at], leaders.roll[head.micros] = leaders.roll[head.micros], micro
            head.micros += 1
        elif is_indexed(leaders):
            delete_row(leaders.tree, micro)
    head.origin = head.now


@helper
def _expire_panes(leaders: Leaders, mini: int, last: float, current: float) -> None:
    """Empty the panes that the clock is about to reuse, and add the others up again."""
    for step in range(int(min(current - last, PANES))):
        leaders.weights[mini, layer_of(current - step)] = 0.0
    leaders.weights[mini, 0] = 0.0
    for layer in range(1, 1 + PANES):
        if leaders.weights[mini, layer]:
            share = absorb(leaders, mini, 0, leaders.means[mini, layer], leaders.weights[mini, layer])
            for axis in range(leaders.variances.shape[2]):
                leaders.variances[mini, 0, axis] += share * leaders.variances[mini, layer, axis]


@helper
def recentre(leaders: Leaders, micro: int) -> None:
    """Move a micro leader to the weighted mean of its minis."""
    centre, total = leaders.centres[micro], 0.0
    for child in range(leaders.micros[micro].children):
        mini = leaders.children[micro, child]
        mean, total = leaders.means[mini, 0], total + leaders.weights[mini, 0]
        share = leaders.weights[mini, 0] / total
        for axis in range(len(centre)):
            centre[axis] = mean[axis] if child == 0 else centre[axis] + share * (mean[axis] - centre[axis])
    if leaders.micros[micro].rows > 1 and is_indexed(leaders):
        move_row(leaders.tree, micro, centre)
        leaders.head[0].moves += 1


def doom_lightest(leaders: Leaders) -> None:
    """Take the weight from the lightest tenth of the minis, older ones first, so that they are pruned."""
    _, minis = living(leaders)
    order = np.lexsort((leaders.minis["serial"][minis], leaders.weights[minis, 0]))
    leaders.weights[minis[order[: len(minis) // 10 + 1]], 0] = 0


@kernel
def prune_now(leaders: Leaders, rules: Rules) -> None:
    prune_leaders(leaders, rules)
