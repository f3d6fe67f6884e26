"""The exact engine: bulk incremental DBSCAN, with deletion."""
