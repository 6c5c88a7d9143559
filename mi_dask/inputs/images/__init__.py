"""Decoding image files of every format into pages."""
