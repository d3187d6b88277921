"""From what a user writes to a fit or a comparison."""
