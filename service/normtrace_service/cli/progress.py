"""A progress bar on standard error, shown only on a terminal and only once the work is long."""

import sys
import threading
from typing import Self

_PATIENCE_SECONDS = 1.5
_REFRESH_SECONDS = 0.1


class Progress:
    def __init__(self, steps: int) -> None:
        self._steps = steps
        self._begun = 0
        self._doing = ""
        self._finished = threading.Event()
        self._painter = threading.Thread(target=self._paint, daemon=True)

    def begin(self, step: str) -> None:
        self._begun += 1
        self._doing = step

    def __enter__(self) -> Self:
        if sys.stderr.isatty():
            self._painter.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        if self._painter.is_alive():
            self._painter.join()

    def _paint(self) -> None:
        if self._finished.wait(_PATIENCE_SECONDS):
            return
        from rich import console, progress

        with progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            console=console.Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as bar:
            task = bar.add_task(self._doing, total=self._steps)
            while not self._finished.wait(_REFRESH_SECONDS):
                bar.update(task, description=self._doing, completed=self._begun - 1, refresh=True)
