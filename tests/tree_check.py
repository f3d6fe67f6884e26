"""The integrity check for the R*-tree, reading its arrays directly."""

import numpy as np

LEAF, FANOUT = 32, 16


def _lanes(mask):
    return [lane for lane in range(LEAF) if mask >> lane & 1]


def check_tree(tree, rows, marks=None):
    """Boxes are tight, links go both ways, leaves are level, and nothing is lost or leaked.

    Returns the low and high corners of the leaves.
    """
    head, found, nodes, corners = tree.head[0], [], [], []

    def leaf_box(leaf, entry):
        record, lanes = tree.leaves[leaf], _lanes(tree.leaves[leaf]["used"])
        slots = leaf * LEAF + np.array(lanes)
        assert lanes and record["entry"] == entry and not record["flagged"]
        assert np.array_equal(tree.slots[tree.rows[slots]], slots)
        if marks is not None:
            assert _lanes(record["marked"]) == [
                lane for lane in lanes if marks[tree.rows[leaf * LEAF + lane]]
            ]
        found.extend(tree.rows[slots])
        corners.append((tree.points[leaf][:, lanes].min(axis=1), tree.points[leaf][:, lanes].max(axis=1)))
        return corners[-1]

    def node_box(node, entry, level):
        record, lanes = tree.nodes[node], _lanes(tree.nodes[node]["used"])
        assert record["entry"] == entry and record["level"] == level and (lanes or entry == -1)
        nodes.append(node)
        for lane in lanes:
            below = node * FANOUT + lane
            box = (
                node_box(tree.children[below], below, level - 1)
                if level
                else leaf_box(tree.children[below], below)
            )
            assert np.array_equal(tree.boxes[node, :, :, lane], box)
        boxes = tree.boxes[node][:, :, lanes]
        return boxes[0].min(axis=1, initial=np.inf), boxes[1].max(axis=1, initial=-np.inf)

    def count_free(records, first):
        count = 0
        while first != -1:
            count, first = count + 1, records[first]["entry"]
        return count

    node_box(head["root"], -1, tree.nodes[head["root"]]["level"])
    assert sorted(found) == sorted(rows)
    assert len(corners) + count_free(tree.leaves, head["free_leaf"]) == head["leaves"]
    assert len(nodes) + count_free(tree.nodes, head["free_node"]) == head["nodes"]
    return np.array(corners)
