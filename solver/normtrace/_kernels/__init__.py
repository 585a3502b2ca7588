"""Compiled inner loops. They check no arguments, raise nothing and release the GIL."""
