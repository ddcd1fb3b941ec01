"""What can vary: one package for each built-in problem."""
