"""Nearest-neighbour search on float32 rows in memory."""
