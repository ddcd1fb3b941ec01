"""C for a whole graph: its arithmetic, its steps and their memory, their tiles, and the source."""
