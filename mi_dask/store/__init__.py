"""Arrays, records and models in a local folder or any fsspec store."""
