"""A model's graph as an ONNX file. Only the modules here import onnx and onnxruntime."""
