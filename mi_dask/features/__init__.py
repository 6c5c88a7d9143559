"""Image features, each of which maps a picture to a vector."""
