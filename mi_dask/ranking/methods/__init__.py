"""The rankers, on arrays in memory."""
