"""The methods of super-resolution, on arrays in memory."""
