"""The HTTP service, and the ways to reach it: `client`, `cli` and the page in `web`.

A request goes through these packages in order.

    api         HTTP: access, bodies in transit, routes, and errors as statuses
    wire        bytes to a checked request, whose shared parts are in `schemas`, and back again
    questions   a module for each route that computes, listed in its `__init__.py`
    core        workers, the cache, and each team's datasets
    store       uploads in a folder or a bucket; `layout` has the format
"""
