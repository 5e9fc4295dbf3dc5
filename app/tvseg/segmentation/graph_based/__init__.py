"""The parts of `gbs`: the pixel graph, the sort of its edges, and the disjoint sets of regions."""
