"""The Prometheus metrics. Every label has a small, fixed set of values."""

from functools import cache

from prometheus_client import Counter, Gauge, Histogram

QUEUE_DEPTH = Gauge("normtrace_queue_depth", "Requests that are waiting for a worker.")
BUSY_WORKERS = Gauge("normtrace_busy_workers", "Workers that are computing.")
CACHE_BYTES = Gauge("normtrace_cache_bytes", "Bytes that the cache holds.")
TRANSIT_BYTES = Gauge("normtrace_transit_bytes", "Bytes of request and reply bodies in memory.")

_LATENCY = Histogram(
    "normtrace_request_seconds",
    "Time from a request's headers to the end of its reply.",
    ["operation", "status"],
    buckets=[0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60],
)
_HITS = Counter("normtrace_cache_hits", "Look-ups that the cache answered.", ["kind"])
_MISSES = Counter("normtrace_cache_misses", "Look-ups that had to be computed or loaded.", ["kind"])
_LOOKUPS = {
    (kind, hit): (_HITS if hit else _MISSES).labels(kind)
    for kind in ("dataset", "curve", "reply")
    for hit in (True, False)
}


@cache
def latency(operation: str, status: int) -> Histogram:
    return _LATENCY.labels(operation, status)


def count_lookup(kind: str, *, hit: bool) -> None:
    _LOOKUPS[kind, hit].inc()
