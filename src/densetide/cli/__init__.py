"""The command line. Each command imports its job when it runs, so that --help is instant."""

import gc
import os
import sys
import warnings

import typer

from densetide.cli.demo import demo
from densetide.cli.info import info
from densetide.cli.merge import merge
from densetide.cli.output import note
from densetide.cli.refresh import refresh
from densetide.cli.report import report
from densetide.cli.stream import stream
from densetide.cli.suggest import suggest
from densetide.cli.warehouse import warehouse

app = typer.Typer(
    help="Density clusters that keep up with changing data.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
for command in (demo, refresh, warehouse, stream, merge, suggest, report, info):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        import densetide

        print(f"densetide {densetide.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_print_version, help="Print the version."),
) -> None:
    pass


def main() -> None:
    """Run a command. Whatever a user can cause ends in one message and a non-zero exit."""
    gc.set_threshold(300_000)  # imports make many objects and no garbage
    warnings.showwarning = note
    try:
        app(prog_name="densetide")
    except BrokenPipeError:  # the reader, such as ``head``, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {place}{error.strerror or error}")
    except MemoryError:
        sys.exit("Error: out of memory; the state was not changed")
    except (ValueError, ImportError) as error:
        sys.exit(f"Error: {error}")
    finally:
        gc.freeze()  # or the interpreter would search them all once more on its way out
