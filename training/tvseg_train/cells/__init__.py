"""The networks of `instances` and `membranes`, and the synthetic images that train them."""
