"""A progress bar for passes that turn out to be long, in a terminal or a notebook."""

import sys
import threading
import time
from importlib import import_module
from typing import Any

_PATIENCE_SECONDS = 1.0
_on_screen = threading.Lock()


class Progress:
    """Silent, and free, until a pass has run for a second."""

    def __init__(self) -> None:
        self._due: float | None = time.monotonic() + _PATIENCE_SECONDS
        self._bar: Any = None

    def update(self, rows: int, done: float | None) -> None:
        """`done` is the share of the pass that is over, if that is known."""
        if self._due is not None and time.monotonic() >= self._due:
            self._due = None
            watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
            if watched and _on_screen.acquire(blocking=False):
                self._bar = _notebook_bar() if "ipykernel" in sys.modules else _terminal_bar()
        if self._bar is not None:
            self._bar.send((rows, done))

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            _on_screen.release()


def _terminal_bar() -> Any:
    from rich.console import Console
    from rich.progress import Progress

    def frames() -> Any:
        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("Reading", total=None)
            while True:
                rows, done = yield
                bar.update(task, description=f"Read {rows:,} rows", total=done and 1.0, completed=done)

    next(bar := frames())
    return bar


def _notebook_bar() -> Any:
    display = import_module("IPython.display").display

    def frames() -> Any:
        handle = display({"text/plain": ""}, raw=True, display_id=True)
        try:
            while True:
                rows, done = yield
                value = "" if done is None else f' value="{done:.3f}"'
                text = f"Read {rows:,} rows"
                handle.update({"text/html": f"<progress{value}></progress> {text}", "text/plain": text}, raw=True)
        finally:
            handle.update({"text/plain": ""}, raw=True)

    next(bar := frames())
    return bar
