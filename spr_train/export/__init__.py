"""Export of a trained generator to ONNX."""
