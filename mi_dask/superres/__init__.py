"""Example-based super-resolution of luma images whose values run from 0 to 1."""
