"""Hold back signals while state is half changed."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def catching(*signals: signal.Signals) -> Iterator[list[int]]:
    """Inside the block these signals are only added to the yielded list. Other threads never get any."""
    caught: list[int] = []
    in_main = threading.current_thread() is threading.main_thread()
    handlers = {
        each: signal.signal(each, lambda number, _: caught.append(number)) for each in signals if in_main
    }
    try:
        yield caught
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C takes effect when the block ends."""
    with catching(signal.SIGINT) as caught:
        yield
    if caught:
        signal.raise_signal(signal.SIGINT)
