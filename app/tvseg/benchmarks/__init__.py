"""Accuracy on labelled data, and speed against baselines."""
