"""The f of an f-divergence: built in, or the caller's own."""
