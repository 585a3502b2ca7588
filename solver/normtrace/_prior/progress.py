"""How far an exploration has come, on one line of standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Report = Callable[[float, int], object]


@contextmanager
def progress_line(choice: bool | Report | None, goal: float) -> Iterator[Report]:
    if callable(choice):
        yield choice
        return
    if choice is None:
        choice = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())

    def show(lam: float, evaluations: int) -> None:
        if choice:
            line = f"exploring: λ = {lam:<9.3g} of {goal:g}, {evaluations:,} evaluations"
            print(f"\r{line}", end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if choice:
            print(file=sys.stderr)
