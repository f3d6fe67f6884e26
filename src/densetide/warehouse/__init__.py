"""Keep the clusters of a table in DuckDB, SQLite or PostgreSQL up to date, inside that database."""

from densetide.warehouse.job import refresh

__all__ = ["refresh"]
