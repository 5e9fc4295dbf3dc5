"""Code shared by the clustering methods."""
