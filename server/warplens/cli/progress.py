"""A progress bar on standard error, when that is a terminal."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from warplens.model import Progress, no_progress

QUIET_SECONDS = 0.2
"""Work that ends sooner draws nothing, and so never pays for importing rich."""


@contextmanager
def progress_bar() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield no_progress
        return
    latest = (0, 0, "")
    finished = threading.Event()

    def report(done: int, total: int, doing: str) -> None:
        nonlocal latest
        latest = done, total, doing

    def draw() -> None:
        if finished.wait(QUIET_SECONDS):
            return
        from rich import console, progress, table

        columns = (
            progress.BarColumn(20),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            # It alone gives way on a narrow terminal.
            progress.TextColumn("{task.description}", markup=False, table_column=table.Column(ratio=1, no_wrap=True)),
        )
        terminal = console.Console(stderr=True)
        bar = progress.Progress(
            *columns, console=terminal, transient=True, redirect_stdout=sys.stdout.isatty(), expand=True
        )
        with bar:
            task = bar.add_task("", total=None)
            while not finished.wait(0.05):
                done, total, doing = latest
                bar.update(task, completed=done, total=total or None, description=doing)

    with ExitStack() as cleanup:
        drawer = threading.Thread(target=draw, daemon=True)
        drawer.start()
        cleanup.callback(drawer.join)
        cleanup.callback(finished.set)
        yield report
