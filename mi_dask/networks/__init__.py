"""Writing and running ONNX graphs, for every network that is applied without torch."""
