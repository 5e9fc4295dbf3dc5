"""Segmentation methods, one per module. `build` makes a hierarchy and `cuts` cuts it."""
