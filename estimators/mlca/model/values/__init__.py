"""`Parameters` from the plain values that a user writes, and back."""
