"""A method is a function from constrained fits to normal scores: those asked for by name, and the default."""
