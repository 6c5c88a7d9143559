"""The training and test images of `sr`, as planes of luma."""
