"""Real databases for the tests and the benchmark, reached without any of the package's code."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import duckdb
from adbc_driver_postgresql import dbapi

KINDS = ("duckdb", "sqlite", "postgresql")
PASSWORD = "sea-Anemone7"


def postgres_programs():
    """The folder of the server's programs, or None."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    return Path(found[0]).parent if found[0] else None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def postgres_server(durable=True):
    """A new server on loopback. Yields its URL, without a database."""
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(prefix="densetide-postgres-") as folder:

        def run(program, *arguments):
            command = [postgres_programs() / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, capture_output=True)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)
        run(
            "initdb", "-U", "tester", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-locale", "-N"
        )
        port = free_port()
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync={'on' if durable else 'off'}"
        run("pg_ctl", "-w", "-l", "log", "-o", options, "start")
        try:
            yield f"postgresql://tester:{PASSWORD}@127.0.0.1:{port}"
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")


def pgbouncer_program():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextmanager
def pooled(url):
    """The URL behind a PgBouncer in transaction mode, which forgets all between two transactions."""
    user = "postgres" if os.geteuid() == 0 else None
    port, server_port = free_port(), urlsplit(url).port
    with tempfile.TemporaryDirectory(prefix="densetide-pgbouncer-") as folder:
        Path(folder).chmod(0o755)
        Path(folder, "users").write_text(f'"tester" "{PASSWORD}"\n')
        Path(folder, "pool.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={server_port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = plain\nauth_file = users\npool_mode = transaction\n"
            "server_reset_query = DISCARD ALL\nserver_reset_query_always = 1\n"
        )
        with (
            Path(folder, "log").open("w") as log,
            subprocess.Popen([pgbouncer_program(), "pool.ini"], cwd=folder, user=user, stderr=log) as pooler,
        ):
            try:
                while "process up" not in (said := Path(folder, "log").read_text()):
                    assert pooler.poll() is None, said
                    time.sleep(0.02)
                yield url.replace(f":{server_port}/", f":{port}/")
            finally:
                pooler.kill()


class Site:
    """A database, as its owner uses it."""

    def __init__(self, url):
        self.url, self.kind, self.path = url, url.partition(":")[0], url.partition(":///")[2]

    @classmethod
    def new(cls, kind, folder, server=None):
        if kind == "postgresql":
            name = f"db{os.urandom(6).hex()}"
            cls(f"{server}/postgres").run(f"CREATE DATABASE {name}")
            return cls(f"{server}/{name}")
        site = cls(f"{kind}:///{folder}/sales.{kind}")
        site.run("SELECT 1")
        return site

    @contextmanager
    def cursor(self):
        if self.kind == "postgresql":
            connection = dbapi.connect(self.url, autocommit=True)
        elif self.kind == "sqlite":
            connection = sqlite3.connect(self.path, isolation_level=None)
            connection.execute("PRAGMA synchronous = OFF")
        else:
            connection = duckdb.connect(self.path)
        with closing(connection), closing(connection.cursor()) as cursor:
            yield cursor

    def run(self, *statements):
        """The rows of the last statement."""
        with self.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return cursor.fetchall() if statements[-1].startswith("SELECT") else None


def insert(table, rows):
    def spell(value):
        if isinstance(value, str):
            return "'" + value.replace("'", "''") + "'"
        return "NULL" if value is None else f"{value:.17e}" if isinstance(value, float) else str(value)

    return f"INSERT INTO {table} VALUES " + ", ".join(f"({', '.join(map(spell, row))})" for row in rows)
