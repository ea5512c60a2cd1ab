"""The training loop and ONNX export."""
