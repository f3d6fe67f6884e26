"""Commands that only read see one moment, and leave the database alone."""

import subprocess
import sys

import duckdb
import pytest
from warehouse.checks import SETTINGS, fill, only, table_names
from warehouse.test_open_files import elsewhere

import densetide
from densetide.warehouse import refresh
from densetide.warehouse.connecting import transaction
from densetide.warehouse.opening import open_table


@pytest.fixture
def clustered(site):
    fill(site)
    refresh(site.url, "t", **SETTINGS)


def test_a_table_with_no_model(site):
    fill(site)
    for command in (densetide.history, densetide.info, densetide.undo):
        with pytest.raises(ValueError, match="t has no model yet"):
            command(site.url, "t")
        with pytest.raises(ValueError, match="there is no table or view 'tt'"):
            command(site.url, "tt")
    assert table_names(site) == {"t"}


@only("sqlite", "postgresql")
def test_a_reader_does_not_see_a_run_that_commits_meanwhile(site, clustered):
    if site.kind == "sqlite":
        site.run("PRAGMA journal_mode = WAL")
    with open_table(site.url, "t") as model:
        site.run("DELETE FROM t WHERE id < 50")
        assert refresh(site.url, "t", wait=0).rows == 150
        assert len(model.all_rows_at(1)) == 200


@only("sqlite", "postgresql")
def test_a_reader_does_not_wait_for_a_run(site, clustered):
    with transaction(site.url, "t", 0), open_table(site.url, "t", wait=0) as model:
        assert model.head.census.rows == 200


@only("postgresql")
def test_a_user_who_may_only_select_from_the_state(site, clustered, tmp_path):
    site.run(
        "CREATE USER analyst PASSWORD 'looking'",
        "GRANT SELECT ON t_cluster_state TO analyst",
        f"REVOKE TEMPORARY ON DATABASE {site.url.rpartition('/')[2]} FROM PUBLIC",
    )
    url = f"postgresql://analyst:looking@{site.url.rpartition('@')[2]}"
    assert densetide.info(url, "t").rows == 200
    assert densetide.export(url, "t", labels=tmp_path / "out.csv").run == 1
    with pytest.raises(ValueError, match="permission denied"):
        densetide.retune(url, "t", eps=0.6)


@only("duckdb")
def test_beside_another_program_that_reads(site, clustered):
    script = (
        "import duckdb, sys; held = duckdb.connect(sys.argv[1], True); print(flush=True); sys.stdin.read()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, site.path], **pipes) as reader:
        assert reader.stdout.readline()
        with open_table(site.url, "t", wait=0) as model:
            assert model.head.census.rows == 200


@only("duckdb")
@pytest.mark.parametrize("way", ["writing", "reading", "attached to read"])
def test_the_callers_own_connection_keeps_its_lock(site, clustered, way):
    connect = {
        "writing": lambda: duckdb.connect(site.path),
        "reading": lambda: duckdb.connect(site.path, read_only=True),
        "attached to read": lambda: duckdb.connect().execute(f"ATTACH '{site.path}' AS sales (READ_ONLY)"),
    }[way]
    with connect():
        assert densetide.info(site.url, "t").rows == 200
        assert "Could not set lock" in elsewhere(site, "DELETE FROM t").stderr
