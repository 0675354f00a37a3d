"""Export to ONNX, for inference. Nothing here is imported until a model is exported."""
