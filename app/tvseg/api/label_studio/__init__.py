"""The protocol of a Label Studio ML back end, on top of `/select` and `/segment`."""
