"""Finding and reading the user's images, arrays and tables."""
