"""Models of other tools, brought in as `.cell` text and weights, and cells sent out as ONNX."""
