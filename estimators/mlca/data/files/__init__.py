"""Readers for each kind of data file."""
