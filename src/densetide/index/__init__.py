"""A dynamic R*-tree whose leaves and nodes are searched with vector instructions."""
