"""A small convolutional network that adds detail to the bicubic enlargement."""
