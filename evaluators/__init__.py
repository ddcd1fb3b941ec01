"""What a design does: the simulations and models behind the built-in problems."""
