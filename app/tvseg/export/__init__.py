"""One module per output format, listed in `registry`."""
