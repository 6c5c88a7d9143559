"""Images, arrays and models, in local folders or any fsspec store."""
