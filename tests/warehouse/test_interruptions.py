"""Kills, cut connections and rival runs leave the old state or the new."""

import contextlib
import json
import select
import socket
import subprocess
import sys
import threading
import time
from urllib.parse import urlsplit

import numpy as np
import pytest
from commands import COMMAND, densetide_process
from warehouse.checks import OPTIONS, SETTINGS, assert_exact, contents, fill

from densetide.warehouse import refresh
from densetide.warehouse.connecting import transaction
from densetide.warehouse.results import Results

# Refreshes in a loop, so that a kill lands in a refresh and not among the imports.
LOOP = """
import sys
from densetide.warehouse import refresh
from densetide.warehouse.connecting import transaction
for step in range(10**6):
    with transaction(sys.argv[1], "t", 60) as (database, _):
        database.execute("UPDATE t SET x = -x WHERE id < 60")
        database.execute("COMMIT")
    refresh(sys.argv[1], "t")
    print(flush=True)
"""


def assert_whole(site, outcomes):
    """The tables agree with each other and with the state, whichever of the two the source was in."""
    core = site.run("SELECT id FROM t_clusters WHERE is_core ORDER BY 1")
    assert core in outcomes
    source_is_flipped = site.run("SELECT min(x) FROM t")[0][0] < 0
    behind = outcomes.index(core) != source_is_flipped
    assert refresh(site.url, "t")["corrected"] == 60 * behind
    assert_exact(site)


def two_outcomes(site):
    fill(site)
    outcomes = []
    for _ in range(2):
        refresh(site.url, "t", **SETTINGS)
        outcomes.append(site.run("SELECT id FROM t_clusters WHERE is_core ORDER BY 1"))
        site.run("UPDATE t SET x = -x WHERE id < 60")
    assert outcomes[0] != outcomes[1]
    return outcomes


def test_a_kill_at_a_random_moment(site):
    outcomes = two_outcomes(site)
    for share in np.random.default_rng(0).random(5):
        with subprocess.Popen([sys.executable, "-c", LOOP, site.url], stdout=subprocess.PIPE) as child:
            assert child.stdout.readline()
            began = time.monotonic()
            assert child.stdout.readline()
            time.sleep(share * (time.monotonic() - began))
            child.kill()
        with transaction(site.url, "t", 60):  # a commit that was already sent may still be finishing
            pass
        assert_whole(site, outcomes)


def test_a_failure_at_the_very_end_undoes_every_write(site, monkeypatch):
    def write_then_fail(*arguments, write=Results.write):
        write(*arguments)
        raise KeyboardInterrupt

    two_outcomes(site)
    before = contents(site)
    monkeypatch.setattr(Results, "write", write_then_fail)
    with pytest.raises(KeyboardInterrupt):
        refresh(site.url, "t")
    assert contents(site) == before


@contextlib.contextmanager
def fragile_link(url, limit, at_commit=None):
    """A URL whose connection breaks after so many sends by the client. Also yields the list of those.

    Sends may arrive joined, so their count varies; it can also break "before" or "after" the COMMIT.
    """
    port, sent = urlsplit(url).port, []

    def relay(limit):
        with listener.accept()[0] as client, socket.create_connection(("127.0.0.1", port)) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while len(sent) < limit:
                side = select.select([client, server], [], [])[0][0]
                if not (data := side.recv(1 << 16)):
                    return
                commits = side is client and b"COMMIT" in data
                if commits and at_commit == "before":
                    return
                (server if side is client else client).sendall(data)
                if commits and at_commit == "after":
                    return
                if side is client:
                    sent.append(data)

    def serve():
        relay(10**9)  # the driver first connects just to learn the server's types
        sent.clear()
        relay(limit)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield url.replace(f":{port}/", f":{listener.getsockname()[1]}/"), sent
        thread.join()


@pytest.mark.parametrize("site", ["postgresql"], indirect=True)
def test_a_cut_connection(site):
    outcomes = two_outcomes(site)
    with fragile_link(site.url, 10**9) as (url, sent):
        refresh(url, "t")
    commit = max(at for at, data in enumerate(sent) if b"COMMIT" in data)
    early = [(limit, "before") for limit in np.random.default_rng(0).integers(3, commit, 15)]
    for cut in [*early, (10**9, "before"), (10**9, "after")]:
        site.run("UPDATE t SET x = -x WHERE id < 60")
        with (
            fragile_link(site.url, *cut) as (url, _),
            pytest.raises(ValueError, match="the database reports"),
        ):
            refresh(url, "t")
        with transaction(site.url, "t", 60):
            pass
        assert_whole(site, outcomes)


def test_a_second_run_is_refused_when_it_may_not_wait(site):
    fill(site)
    with transaction(site.url, "t", 0):
        result = densetide_process("warehouse", site.url, *OPTIONS, "--wait", "0.3")
    assert result.code and "another refresh of t" in result.err


def test_runs_at_once_take_turns(site):
    fill(site, 2000)
    command = [*COMMAND, "warehouse", site.url, *OPTIONS, "--json", "--wait", "600"]
    children = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(3)]
    assert sorted(json.loads(child.communicate()[0])["inserted"] for child in children) == [0, 0, 2000]
    assert_exact(site)
