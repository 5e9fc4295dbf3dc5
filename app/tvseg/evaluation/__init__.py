"""Scores of a segmentation against ground truth, for one image and for a data set."""
