"""The network of `cae_structure`, and the scenes that it is trained on."""
