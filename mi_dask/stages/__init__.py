"""Dask computations over stored chunks.

Each module declares a stage to the run and holds its tasks. A task reads from the store, writes
whole chunks that no other task writes, and returns only sums.
"""
