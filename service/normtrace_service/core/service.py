"""The service as one object: its workers, its cache, and each team's datasets."""

import gc
import threading
import time
from collections.abc import Callable
from contextlib import suppress

import normtrace as nt
from normtrace_service import logs, metrics, store
from normtrace_service.core.cache import Cache
from normtrace_service.core.datasets import Datasets
from normtrace_service.core.uploads import Uploads
from normtrace_service.core.workers import Workers
from normtrace_service.errors import StoreUnavailableError
from normtrace_service.settings import Settings
from normtrace_service.wire import kernels

_SYNCS_A_SWEEP = 15


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.ready = False
        self.workers = Workers(settings)
        objects, cache = store.connect(settings), Cache(settings)
        metrics.CACHE_BYTES.set_function(lambda: cache.nbytes)
        teams = {None, *settings.teams_by_key.values()}
        self.datasets = {team: Datasets(team, objects, cache, settings) for team in teams}
        self.uploads = {team: Uploads(datasets) for team, datasets in self.datasets.items()}

    def start(self) -> None:
        """All in the background, so that probes are answered meanwhile."""
        sync = self.settings.store_sync_seconds
        _in_background(self._warm_up)
        for team, datasets in self.datasets.items():
            _in_background(datasets.catalog.quota.recount)
            _in_background(datasets.follow_deletes, every=sync / 2)
            _in_background(self.uploads[team].sweep, every=_SYNCS_A_SWEEP * sync)

    def _warm_up(self) -> None:
        warm_up()
        # A large batch makes so many objects that collections would take most of its time.
        gc.freeze()
        gc.set_threshold(200_000)
        self.ready = True
        logs.write("info", "ready")


def warm_up() -> None:
    """Compile every kernel."""
    nt.warm_up()
    kernels.warm_up()


def _in_background(task: Callable[[], None], every: float | None = None) -> None:
    def run() -> None:
        while True:
            try:
                with suppress(StoreUnavailableError):  # The store has logged it.
                    task()
            except Exception as error:
                logs.write_failure(f"{task.__name__.lstrip('_')} failed", error)
            if every is None:
                return
            time.sleep(every)

    threading.Thread(target=run, name=task.__name__, daemon=True).start()
