"""A model as a flat list of array operations, which scores a dict and is written as ONNX."""
