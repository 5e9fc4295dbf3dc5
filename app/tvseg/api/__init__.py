"""The HTTP service. No other package imports FastAPI."""
