"""Ranking images by relative attributes."""
