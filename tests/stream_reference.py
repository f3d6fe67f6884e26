"""LeaDen-Stream's Algorithms 1 to 3, written plainly. Nothing here comes from the package.

Each mini-micro leader keeps every row that it took in, and all else is worked out from those.
"""

import math

import numpy as np

ORDERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}


class PlainStream:
    def __init__(
        self, eps, min_weight, half_life=None, window=None, metric="euclidean", density="neighborhood"
    ):
        self.eps, self.min_weight, self.half_life, self.window = eps, min_weight, half_life, window
        self.order, self.micros, self.seen, self.now, self.pruned_at = ORDERS[metric], [], [], None, None
        self.gap = half_life and half_life * (math.log2(min_weight / 0.5) if density == "leader" else 1)

    def pane(self, time):
        return math.floor(time / (self.window / 10))

    def fade(self, time):
        if self.window:
            return float(self.pane(self.now) - self.pane(time) < 10)
        return 2 ** (-(self.now - time) / self.half_life)

    def weights(self, mini):
        return np.array([weight * self.fade(time) for _, weight, time in mini["rows"]])

    def centre(self, *minis):
        rows = [row for mini in minis for row, _, _ in mini["rows"]]
        return np.average(rows, axis=0, weights=np.concatenate([self.weights(mini) for mini in minis]))

    def radius(self, mini):
        squares = [np.sum((row - self.centre(mini)) ** 2) for row, _, _ in mini["rows"]]
        return math.sqrt(np.average(squares, weights=self.weights(mini)))

    def nearest(self, row, leaders, centres):
        lengths = [np.linalg.norm(row - centre, self.order) for centre in centres]
        return (leaders[np.argmin(lengths)], min(lengths)) if leaders else (None, math.inf)

    def learn(self, row, weight=1.0, time=None):
        """Algorithm 1."""
        time = len(self.seen) if time is None else time
        if self.now is None:
            self.now = self.pruned_at = time
        self.now = max(self.now, time)
        if (
            self.pane(self.now) > self.pane(self.pruned_at)
            if self.window
            else self.now - self.pruned_at >= self.gap
        ):
            self.prune()
        if weight * self.fade(time) > 0:
            self.adjust(row, weight, time)
        self.seen.append(weight)

    def adjust(self, row, weight, time):
        """Algorithm 2."""
        micro, length = self.nearest(row, self.micros, [micro["centre"] for micro in self.micros])
        if length > self.eps:
            self.micros.append(micro := {"id": len(self.seen), "centre": row, "minis": [], "rows": 0})
        mini, length = self.nearest(row, micro["minis"], [self.centre(mini) for mini in micro["minis"]])
        if length > self.eps / 2 and len(micro["minis"]) < 16:
            micro["minis"].append(mini := {"id": len(self.seen), "rows": []})
        mini["rows"].append((row, weight, time))
        micro["rows"] += 1
        if math.log2(micro["rows"]).is_integer():
            micro["centre"] = self.centre(*micro["minis"])

    def prune(self):
        """Algorithm 3: the removals."""
        mean = np.mean([weight for weight in self.seen if weight] or [0])
        sparse = 0 if self.window else 0.5 * min(mean, self.min_weight)
        for micro in self.micros:
            micro["minis"] = [mini for mini in micro["minis"] if self.weights(mini).sum() > sparse]
            micro["centre"] = self.centre(*micro["minis"]) if micro["minis"] else None
        self.micros, self.pruned_at = [micro for micro in self.micros if micro["minis"]], self.now

    def list_centres(self):
        """Algorithm 3: what is sent to the offline phase."""
        centres = []
        for micro in self.micros:
            dense = [mini for mini in micro["minis"] if self.weights(mini).sum() >= self.min_weight]
            centres += [micro["centre"]] if len(dense) == len(micro["minis"]) else map(self.centre, dense)
        return centres

    def leaders(self):
        """Id, micro leader's id, weight, radius and centre of each mini-micro leader."""
        return [
            (
                mini["id"],
                micro["id"],
                self.weights(mini).sum(),
                self.radius(mini) / self.eps,
                *self.centre(mini),
            )
            for micro in self.micros
            for mini in micro["minis"]
        ]


def hills(lengths, weights, is_dense, link, valley):
    """Each dense leader's peak, by lowering the water. ``lengths`` has the distance of each pair of leaders."""
    heights = np.maximum(1 - (lengths / link) ** 2, 0) @ weights
    peak_of = {}
    for leader in sorted(np.flatnonzero(is_dense), key=lambda leader: -heights[leader]):
        beside = [other for other in peak_of if lengths[leader, other] <= link]
        clear = [other for other in beside if heights[leader] < (1 - valley) * heights[peak_of[other]]]
        if clear:
            peak = peak_of[min(clear, key=lambda other: lengths[leader, other])]
        else:
            peak = max((peak_of[other] for other in beside), key=heights.item, default=leader)
        drowned = {peak_of[other] for other in beside if other not in clear}
        peak_of = {other: peak if old in drowned else old for other, old in peak_of.items()} | {leader: peak}
    return np.array([peak_of[leader] for leader in np.flatnonzero(is_dense)])
