"""The distributed k-nearest-neighbour graph, and the command `graph`."""
