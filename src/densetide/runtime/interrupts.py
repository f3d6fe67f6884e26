"""When Ctrl-C is heard: late while state is half changed, and at once during a library's long call."""

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any


class _Thread(threading.local):
    holds = False  # whether it is inside ``uninterrupted``


_this_thread = _Thread()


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


def uninterrupted() -> AbstractContextManager[None]:
    """Ctrl-C takes effect when the outermost such block ends. Inner ones cost nothing."""
    return nullcontext() if _this_thread.holds else _hold_interrupts()


@contextmanager
def _hold_interrupts() -> Iterator[None]:
    with catching(signal.SIGINT) as caught:
        _this_thread.holds = True
        try:
            yield
        finally:
            _this_thread.holds = False
    if caught:
        signal.raise_signal(signal.SIGINT)


def interruptibly(call: Callable[[], Any]) -> Any:
    """Wait for a call that changes nothing. Ctrl-C leaves it behind, in a thread that ends with the process."""
    outcome: Future[Any] = Future()

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome.result()
