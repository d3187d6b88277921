"""The likelihood, its optimiser and the search over starts."""
