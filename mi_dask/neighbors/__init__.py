"""Nearest-neighbour search on rows in memory, in their own precision: float32 or float64."""
