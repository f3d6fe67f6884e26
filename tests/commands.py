"""Run the command line, in this process or in one of its own."""

import contextlib
import csv
import io
import json
import subprocess
import sys
import warnings
from typing import NamedTuple
from unittest import mock

from densetide.cli import main

COMMAND = [sys.executable, "-m", "densetide"]


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def facts(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def densetide(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), write_through=True), io.StringIO()
    with (
        mock.patch.object(sys, "argv", ["densetide", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        warnings.catch_warnings(),
    ):
        try:
            main()
        except SystemExit as stop:
            code = stop.code
    if isinstance(code, str):
        code = bool(err.write(code))
    return Result(int(code or 0), out.buffer.getvalue().decode(), err.getvalue())


def densetide_process(*arguments, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
    return Result(done.returncode, done.stdout, done.stderr)


def read_csv(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))
