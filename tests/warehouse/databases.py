"""Real databases for the tests and the benchmark, reached without any of the package's code."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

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
