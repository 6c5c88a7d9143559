"""The Python API's classes, which work on arrays."""
