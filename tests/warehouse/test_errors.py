"""Bad input gets one clear message, and changes nothing."""

import socket
import traceback

import pytest
from commands import densetide
from warehouse.checks import OPTIONS, RESULTS, SETTINGS, assert_exact, contents, fill, only
from warehouse.databases import PASSWORD, insert

from densetide.warehouse import refresh

postgres_only = only("postgresql")


def test_bad_rows_are_named_by_their_key(site):
    site.run("CREATE TABLE t (id INTEGER, x TEXT, y FLOAT8, stamp INTEGER)")
    site.run(insert("t", [(row, "0.5", row, 0) for row in range(9)]))
    refresh(site.url, "t", **SETTINGS)
    before = contents(site)
    for row, message in (
        ((77, "north", 0, 1), "t, the row with id 77, column 'x': 'north' is not a number"),
        ((None, "1", 0, 1), "the row with id NULL"),
        ((3, "2", 0, 1), "id 3 is on two rows that differ"),
    ):
        site.run("DELETE FROM t WHERE stamp = 1", insert("t", [row]))
        with pytest.raises(ValueError, match=message):
            refresh(site.url, "t")
    assert contents(site) == before
    site.run("DELETE FROM t WHERE stamp = 1", insert("t", [(3, "0.5", 3, 2)]))
    assert refresh(site.url, "t")["rows"] == 9  # a row that is there twice counts once
    assert refresh(site.url, "t")["deleted"] == 0


def test_bad_options(site):
    fill(site)
    for options, message in (
        (["--table", "tt"], "no table or view 'tt'; similar: t"),
        (["--table", "t", "--columns", "x,y"], "give --id"),
        ([*OPTIONS, "--columns", "x,z"], "no column 'z'"),
        ([*OPTIONS, "--updated-at", "stamp"], "No such option"),
    ):
        result = densetide("warehouse", site.url, *options)
        assert result.code and message in result.err
    refresh(site.url, "t", **SETTINGS)
    assert "contradicts the state" in densetide("warehouse", site.url, *OPTIONS, "--eps", "2").err


@pytest.mark.parametrize("name", RESULTS)
def test_a_table_that_we_did_not_make_is_left_alone(site, name):
    fill(site)
    refresh(site.url, "t", **SETTINGS)
    site.run(f"DROP TABLE {name}", f"CREATE TABLE {name} AS SELECT 1 AS id, 2 AS cluster, 3 AS is_core")
    with pytest.raises(ValueError, match=f"{name} exists and was not made by densetide"):
        refresh(site.url, "t", **SETTINGS)
    assert site.run(f"SELECT * FROM {name}") == [(1, 2, 3)]


def test_results_without_their_state_are_kept(site):
    fill(site)
    refresh(site.url, "t", **SETTINGS)
    site.run("DROP TABLE t_cluster_state")
    with pytest.raises(ValueError, match="t_cluster_state is missing"):
        refresh(site.url, "t", **SETTINGS)
    assert_exact(site)


@pytest.mark.parametrize("kind", ["duckdb", "sqlite"])
def test_a_file_that_is_absent_or_no_database(tmp_path, kind):
    path = tmp_path / "data.db"
    assert "no database file" in densetide("warehouse", f"{kind}:///{path}", *OPTIONS).err
    assert not path.exists()
    path.write_text("not a database\n" * 99)
    assert "the database reports" in densetide("warehouse", f"{kind}:///{path}", *OPTIONS).err


@postgres_only
def test_a_name_that_postgres_would_cut_short(site):
    fill(site)
    site.run(f"ALTER TABLE t RENAME TO {'t' * 50}")
    with pytest.raises(ValueError, match="would cut the name"):
        refresh(site.url, "t" * 50, **SETTINGS)
    assert site.run("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == [(1,)]


@pytest.fixture
def closed_port():
    """It is ours, and takes no connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@postgres_only
def test_no_command_on_a_model_prints_its_password(site, closed_port, tmp_path):
    fill(site)
    refresh(site.url, "t", **SETTINGS)
    site.run("DELETE FROM t WHERE id < 9")
    refresh(site.url, "t")
    out, page = tmp_path / "out.csv", tmp_path / "page.html"
    wrong = site.url.replace(PASSWORD, f"{PASSWORD}%zz")
    unreachable = f"postgresql://tester:{PASSWORD}@127.0.0.1:{closed_port}/db"
    for command in (
        ["history", "--json"],
        ["export", "--labels", out, "--json"],
        ["undo", "--json"],
        ["retune", "--eps", 0.6, "--json"],
        ["info", "--json"],
        ["report", "--out", page],
    ):
        for url, table in ((site.url, "t"), (site.url, "absent"), (wrong, "t"), (unreachable, "t")):
            result = densetide(*command, url, "--table", table)
            assert bool(result.code) == ((url, table) != (site.url, "t")), result.err
            assert PASSWORD not in result.out + result.err
    assert PASSWORD not in page.read_text()


@postgres_only
def test_passwords_reach_no_message_and_no_state(site, closed_port):
    place = site.url.rpartition("@")[2]
    for url in (
        f"postgresql://tester:Walrus9@{place}",
        f"postgresql://tester:Walrus9%zz@{place}",
        f"postgresql://tester@{place}?password=Walrus9%zz",
        f"postgresql://tester:Walrus9@127.0.0.1:{closed_port}/db",
        f"postgresql://tester@{place}?password=Sek&Walrus9",
        f"postgresql://tester@{place}?password=Sek&Walrus9=1&sslmode=disable",
        f"postgresql://tester@{place}?sslpassword=Walrus9%zz",
        f"postgresql://tester@127.0.0.1:{closed_port}/db?password=Sek%20&Walrus9",
        f"mysql://tester:Walrus9@{place}",
    ):
        with pytest.raises(ValueError, match=r"the database reports|the URL must") as caught:
            refresh(url, "t")
        assert "Walrus9" not in "".join(traceback.format_exception(caught.value, limit=0))
    fill(site)
    result = densetide("warehouse", site.url, *OPTIONS, "--json")
    assert result.facts and PASSWORD not in result.out + result.err + str(contents(site))


def test_a_url_in_the_place_of_a_name(site):
    for url, table in ((site.url, "postgresql://me:Walrus9@db/x"), (f"{site.url}?password=Walrus9", "t")):
        with pytest.raises(ValueError) as caught:
            refresh(url, table)
        assert "Walrus9" not in str(caught.value)


@only("sqlite", "duckdb")
def test_the_cause_of_a_failed_query_is_kept(site):
    fill(site)
    site.run(
        "CREATE VIEW v AS SELECT id, x, abs(-9223372036854775807 - CAST(id = 199 AS INTEGER)) AS y FROM t"
    )
    with pytest.raises(ValueError, match=r"(?i)the database reports: .*overflow"):
        refresh(site.url, "v", **SETTINGS)
