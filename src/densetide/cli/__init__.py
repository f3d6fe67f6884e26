"""The command line. Each command imports its job when it runs, so that --help is instant."""

import gc
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import typer
from typer.core import TyperGroup

from densetide.cli.demo import demo
from densetide.cli.explain import explain
from densetide.cli.info import info
from densetide.cli.merge import merge
from densetide.cli.output import note
from densetide.cli.past import export, history
from densetide.cli.predict import predict
from densetide.cli.refresh import refresh
from densetide.cli.report import report
from densetide.cli.runs import retune, undo
from densetide.cli.stream import stream
from densetide.cli.suggest import suggest
from densetide.cli.warehouse import warehouse
from densetide.core.passwords import refuse_as_path, refuse_database_url, without_passwords


def _without_passwords(message: str) -> str:
    """Also those that the shell has split into several arguments, at a space."""
    return without_passwords(message, [*sys.argv, *re.findall(r"\S*://[^@]*@", " ".join(sys.argv))])


@contextmanager
def _discreet_usage_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if hasattr(error, "format_message"):  # Click's errors, which not every Typer exports
            message = _without_passwords(error.format_message())
            error.format_message = lambda: message
        raise


class _Commands(TyperGroup):
    """Usage errors repeat what was typed, and Typer prints them itself."""

    def make_context(self, *arguments: Any, **options: Any) -> Any:
        with _discreet_usage_errors():
            return super().make_context(*arguments, **options)

    def invoke(self, ctx: Any) -> Any:
        with _discreet_usage_errors():
            return super().invoke(ctx)


app = typer.Typer(
    cls=_Commands,
    help="Density clusters that keep up with changing data.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for command in (
    demo,
    refresh,
    warehouse,
    stream,
    history,
    export,
    undo,
    retune,
    explain,
    predict,
    merge,
    suggest,
    report,
    info,
):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        import densetide

        print(f"densetide {densetide.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version."),
) -> None:
    if context.invoked_subcommand in ("demo", "refresh", "stream", "merge", "suggest"):
        _refuse_misplaced_urls(sys.argv[1:])


def _refuse_misplaced_urls(arguments: list[str]) -> None:
    """Before a command can take one for a path. Only on Dask may a URL, such as SFTP's, hold a password."""
    on_dask = any(argument.startswith("--scheduler") for argument in arguments)
    refuse = refuse_database_url if on_dask else refuse_as_path
    for argument in arguments:
        refuse(re.sub(r"^--[\w-]+=", "", argument))


def _fail(problem: object) -> NoReturn:
    sys.exit(f"Error: {_without_passwords(str(problem))}")


def main() -> None:
    """Run a command. Whatever a user can cause ends in one message and a non-zero exit."""
    gc.set_threshold(600_000)  # imports make many objects and no garbage
    warnings.showwarning = note
    try:
        app(prog_name="densetide")
    except BrokenPipeError:  # the reader, such as ``head``, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror or error}")
    except MemoryError:
        _fail("out of memory; the state was not changed")
    except (ValueError, ImportError) as error:
        _fail(error)
    finally:
        gc.freeze()  # or the interpreter would search them all once more on its way out
