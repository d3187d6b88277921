"""What is fitted, its parameters, and sampling from them."""
