"""Generate a network as C, check that it is unchanged, and time it."""
