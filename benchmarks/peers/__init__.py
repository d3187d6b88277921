"""The other side of each comparison: calls to installed packages, and a plain NumPy EM."""
