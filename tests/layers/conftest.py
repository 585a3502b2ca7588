"""These tests import PyTorch and JAX, so `make test` does not even collect them."""


def pytest_ignore_collect(collection_path, config):
    return True if config.option.markexpr == "not integration" else None
