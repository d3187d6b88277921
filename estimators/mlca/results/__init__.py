"""Fits and comparisons as users see them."""
