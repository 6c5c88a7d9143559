"""What the samples of an image mean: their channels, their range and their luma."""
