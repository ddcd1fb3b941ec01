"""ONNX files. No other code looks inside one."""
