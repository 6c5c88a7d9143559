"""Training a small convolutional network as a stage of `sr`."""
