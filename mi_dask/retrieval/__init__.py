"""Indexing, searching, grouping and evaluating collections of images."""
