"""A password on the command line is never printed, stored or made into a folder's name."""

import pytest
from commands import densetide

from densetide.core.passwords import without_passwords

ROWS = ["--columns", "x,y", "--eps", "1"]
URLS = [
    "postgresql://me:Walrus9@127.0.0.1:1/sales",
    "postgresql+psycopg://me@127.0.0.1:1/sales?password=Otter7&Walrus9",
    "jdbc:mysql://me:Otter7/Walrus9@127.0.0.1:1/sales",
    "host=127.0.0.1 port=1 password=Walrus9",
    "unheard-of://me:Walrus9@127.0.0.1:1/sales",
    "sqlite:///sales.db",
]


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rows.csv").write_text("x,y\n0,0\n")
    return tmp_path


def assert_failed_discreetly(result):
    assert result.code
    assert "Walrus" not in result.out + result.err and "Otter" not in result.out + result.err


@pytest.mark.parametrize("url", URLS)
def test_a_database_in_the_place_of_a_file(here, url):
    for arguments in (
        ["refresh", url, "--state", "model", *ROWS],
        ["refresh", "rows.csv", f"--state={url}", *ROWS],
        ["refresh", "rows.csv", "--state", "model", "--labels", url, *ROWS],
        ["suggest", url, "--columns", "x,y"],
        ["stream", url, *ROWS],
        ["stream", "rows.csv", "--state", url, *ROWS],
        ["merge", url, url, "--state", "model"],
        ["demo", "--out", url],
    ):
        assert_failed_discreetly(result := densetide(*arguments))
        assert "densetide warehouse" in result.err
    assert [path.name for path in here.iterdir()] == ["rows.csv"]


@pytest.mark.parametrize("url", URLS)
def test_a_database_without_a_table(here, url):
    for command in (
        ["history"],
        ["export", "--labels", "out.csv"],
        ["undo"],
        ["retune", "--eps", 2],
        ["info"],
        ["report", "--out", "page.html"],
    ):
        assert_failed_discreetly(result := densetide(*command, url))
        assert "give --table" in result.err or url.startswith("unheard-of")
    assert [path.name for path in here.iterdir()] == ["rows.csv"]


@pytest.mark.parametrize("url", URLS[:4])
def test_usage_errors(here, url):
    for arguments, problem in (
        ([url], "No such command"),
        (["warehouse", "t", url, "--table", "t"], "extra argument"),
        (["warehouse", "t", "--table", "t", "--wait", url], "Invalid value"),
        (["warehouse", "postgresql://me:Otter7", "Walrus9@127.0.0.1:1/x", "--table", "t"], "extra argument"),
    ):
        assert_failed_discreetly(result := densetide(*arguments))
        assert problem in result.err


def test_ordinary_names_are_not_taken_for_urls(here):
    (here / "rows.csv").rename(here / "sqlite me@home.csv")
    assert densetide("refresh", "sqlite me@home.csv", "--state", "user=me/postgres", *ROWS).code == 0


@pytest.mark.parametrize(
    ("url", "message", "shown"),
    [
        ("postgresql://me:Wal@rus9@db/sales", 'no host "rus9@db"', 'no host "***@db"'),
        ("postgresql://db?password=Sek&Ret&port=77", '"Ret" at 77', '"***" at 77'),
        ("postgresql://me:Wal%40rus9@db", "'Wal@rus9' at db", "'***' at db"),
    ],
)
def test_only_the_pieces_of_the_password_are_hidden(url, message, shown):
    assert without_passwords(message, [url]) == shown


@pytest.mark.parametrize(
    "url", ["postgresql://etl:Sek&Ret@127.0.0.1:1/db", "sqlite:///x.db?password=Sek&Ret"]
)
def test_python_takes_no_database_url_for_a_path(url, tmp_path, monkeypatch):
    from densetide import IncrementalDBSCAN, load
    from densetide.distributed import PartitionedDBSCAN

    monkeypatch.chdir(tmp_path)
    for call in (load, IncrementalDBSCAN().fit([[0]]).save, lambda url: PartitionedDBSCAN(url).info()):
        with pytest.raises(ValueError, match="a database was given") as caught:
            call(url)
        assert "Ret" not in str(caught.value)
    assert not list(tmp_path.iterdir())
