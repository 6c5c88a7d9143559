"""Writing enlarged image files with their metadata."""
