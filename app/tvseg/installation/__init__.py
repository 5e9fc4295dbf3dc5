"""Downloading pretrained models, and converting them for ONNX Runtime."""
