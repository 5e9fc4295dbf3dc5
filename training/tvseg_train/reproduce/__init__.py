"""The experiments of both papers, and ours on when to smooth, built on the accuracy sweep."""
