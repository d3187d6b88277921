"""The likelihood, its optimiser and the search over starts."""

# Raise this whenever the same data and seed would give other numbers: a stored study will then
# refuse to go on with this version.
ENGINE_VERSION = 5
