"""Selecting one object by points and a box. See docs/select.md."""
