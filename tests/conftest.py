"""Fixtures that start the real service, as a process of its own on loopback."""

from contextlib import ExitStack

import pytest

from tests.service.harness import Server


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    """A ready service with default settings and no keys, shared by all tests."""
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture(scope="session")
def live_server(shared_server):
    """Its address."""
    return shared_server.url


@pytest.fixture
def start_server(tmp_path):
    """Start a service with settings of its own: `start_server(api_keys="secret").url`.

    Servers that one test starts share a store.
    """
    with ExitStack() as servers:
        yield lambda **settings: servers.enter_context(Server(tmp_path, **settings))
