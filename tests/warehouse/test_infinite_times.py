"""A database's infinite times are bad rows."""

import pytest

from densetide.warehouse import refresh


@pytest.mark.parametrize("site", ["duckdb", "postgresql"], indirect=True)
@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
@pytest.mark.parametrize("value", ["infinity", "-infinity", "9999-12-31"])
def test_a_placeholder_is_refused_with_its_value(site, kind, value):
    site.run(
        f"CREATE TABLE t (id INTEGER, x FLOAT8, seen {kind})",
        f"INSERT INTO t VALUES (1, 1, '2024-03-01'), (2, 1, '{value}')",
    )
    with pytest.raises(ValueError, match=f"the row with id 2, column 'seen': '{value}"):
        refresh(site.url, "t", id="id", columns=["x"], time="seen", window="9d", eps=1)
