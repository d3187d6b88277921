"""What follows from a maximum: criteria, errors, tests and alignment."""
