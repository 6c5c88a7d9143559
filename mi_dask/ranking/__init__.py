"""Relative attributes (Verma and Jawahar 2015): rankers learned from compared pairs of rows."""
