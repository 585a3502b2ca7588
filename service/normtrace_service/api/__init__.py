"""The HTTP layer: middleware and thin routes over `core`."""
