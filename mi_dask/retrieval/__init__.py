"""Grouping and scoring collections, and the methods that Metric Imitation is compared with."""
