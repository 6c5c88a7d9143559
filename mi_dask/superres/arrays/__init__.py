"""Enlarging arrays in memory: stacks of pictures, lazy arrays and labelled ones."""
