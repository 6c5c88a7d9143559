"""Learning a metric for cheap features from expensive ones, on a collection of images."""
