"""Training of the smoothers and fitting of the merge weights."""
