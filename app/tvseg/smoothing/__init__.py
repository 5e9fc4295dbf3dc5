"""One module per smoother, and the registry that lists them."""
