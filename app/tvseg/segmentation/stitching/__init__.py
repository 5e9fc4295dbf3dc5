"""Joining the results of tiles into one label map without seams."""
