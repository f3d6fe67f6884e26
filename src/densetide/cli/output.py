"""Data goes to standard output; progress and summaries go to standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


_noted: set[str] = set()


def note(message: Any, *_: Any, **__: Any) -> None:
    """Show a warning when it arises. The summary then leaves it out."""
    _noted.add(line := f"Note: {message}")
    say(line)


def show(facts: dict[str, Any], describe: Callable[[dict[str, Any]], Iterable[str]], as_json: bool) -> None:
    say("\n".join(line for line in describe(facts) if line not in _noted))
    _noted.clear()
    if as_json:
        print(json.dumps(facts))


def keywords(options: dict[str, Any]) -> dict[str, Any]:
    """A command's options, as the keywords of its function."""
    return {name: value for name, value in options.items() if name != "json"}


def check_json(as_json: bool, *outputs: str | None) -> None:
    if as_json and "-" in outputs:
        raise ValueError("--json uses standard output, so give the other output a file")


@contextmanager
def progress_bar(*outputs: str | None) -> Iterator[None]:
    """On a terminal, show the current step. The bar goes away when the work is done."""
    if not sys.stderr.isatty() or ("-" in outputs and sys.stdout.isatty()):
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    from densetide.runtime.threads import progress

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("starting", total=None)

        def report(step: str, done: int, total: int) -> None:
            bar.tasks[task].total = total + 1 if total else None  # never finished, so the clock runs on
            bar.update(task, description=step, completed=done)

        token = progress.set(report)
        try:
            yield
        finally:
            progress.reset(token)
