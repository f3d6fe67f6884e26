"""A driver in a child process, so that the caller's process never opens the database's file.

SQLite's locks belong to a process. Two copies of SQLite in one process, such as Python's and the driver's,
do not see each other's locks, and closing the file in one drops those of the other. That corrupts a
database, and we cannot know which copies the caller uses.

A message in either direction is a line of JSON, which an Arrow stream may follow.
"""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from densetide.core.errors import import_extra
from densetide.warehouse.adbc import Driver
from densetide.warehouse.database import DriverError

# Arrow works without these two, which would be most of the time that the child takes to start.
_PROGRAM = (
    f"import sys; sys.modules.update(numpy=None, cloudpickle=None); from {__name__} import serve; serve()"
)


class ChildDriver:
    def __init__(self, module: str, uri: str) -> None:
        import_extra(module, "warehouse")
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-S", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": _import_path()},
            start_new_session=True,  # so that Ctrl-C reaches only the caller
        )
        self._is_idle = True
        try:
            self._call("open", module, uri)
        except BaseException:
            self._stop()
            raise

    def execute(self, sql: str) -> None:
        self._call("execute", sql)

    def query(self, sql: str) -> pa.Table:
        return self._call("query", sql)

    def ingest(self, options: dict[str, str], rows: pa.Table) -> None:
        self._call("ingest", options, rows=rows)

    def close(self) -> None:
        try:
            if self._is_idle:
                self._call("close")
        finally:
            self._stop()

    def _stop(self) -> None:
        """If it was interrupted in the middle of a call, the database's journal undoes the transaction."""
        with suppress(BrokenPipeError), self._child:
            self._child.kill()

    def _call(self, method: str, *arguments: Any, rows: pa.Table | None = None) -> pa.Table | None:
        assert self._child.stdin and self._child.stdout
        self._is_idle = False
        try:
            _send(self._child.stdin, [method, *arguments], rows)
            problem, answer = _receive(self._child.stdout)
        except (EOFError, OSError, pa.ArrowInvalid):
            raise DriverError("the process that held the connection has ended") from None
        self._is_idle = True
        if problem is not None:
            raise DriverError(problem)
        return answer


def _import_path() -> str:
    """Where this process finds its modules. The child skips ``site``, whose hooks may print or be slow."""
    return os.pathsep.join([*map(str, sys.path), str(Path(__file__).parents[2])])


def serve() -> None:
    """The child: answer calls until the parent has gone, which leaves the transaction uncommitted."""
    with suppress(EOFError, OSError, pa.ArrowInvalid):
        while True:
            (method, *arguments), rows = _receive(sys.stdin.buffer)
            if rows is not None:
                arguments.append(rows)
            problem = answer = None
            try:
                if method == "open":
                    driver = Driver(*arguments)
                else:
                    answer = getattr(driver, method)(*arguments)
            except DriverError as error:
                problem = str(error)
            _send(sys.stdout.buffer, problem, answer)
    os._exit(0)  # a normal exit would complain that it cannot flush to the parent


def _send(pipe: IO[bytes], words: Any, rows: pa.Table | None) -> None:
    pipe.write(json.dumps([words, rows is not None]).encode() + b"\n")
    if rows is not None:
        with pa.ipc.new_stream(pipe, rows.schema) as stream:
            stream.write_table(rows)
    pipe.write(b"\n")
    pipe.flush()


def _receive(pipe: IO[bytes]) -> tuple[Any, pa.Table | None]:
    """Arrow takes a stream that ends between two batches as whole, so a last byte vouches for it."""
    if not (line := pipe.readline()).endswith(b"\n"):
        raise EOFError
    words, has_rows = json.loads(line)
    rows = pa.ipc.open_stream(pipe).read_all() if has_rows else None
    if not pipe.read(1):
        raise EOFError
    return words, rows
