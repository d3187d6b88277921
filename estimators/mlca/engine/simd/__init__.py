"""Eight starts in one number: the vector type that every kernel computes with."""
