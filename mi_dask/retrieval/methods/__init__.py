"""The baselines, scores and clustering of retrieval, on arrays in memory."""
