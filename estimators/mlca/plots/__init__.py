"""Figures of fits. Each function draws on an Axes, if it is given one, and returns the Figure."""
