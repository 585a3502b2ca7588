"""Samples: their checks, statistics, shards, storage and identity."""
