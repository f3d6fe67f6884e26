"""DBSCAN over a tree, in three passes. Both engines cluster with these kernels."""
