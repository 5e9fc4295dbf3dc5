"""The agglomeration engine. It builds the hierarchy of every method."""
