"""Threads, cancellation and lazy attributes."""
