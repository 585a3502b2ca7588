"""Uploaded datasets, in a folder or an object store."""
