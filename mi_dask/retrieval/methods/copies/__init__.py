"""Telling on the pixels whether one image is an edited copy of another."""
