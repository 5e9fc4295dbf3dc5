"""Shared foundations: types, colour spaces, kernel decorators, threads and models."""
