"""Reading traces of execution times, as people and timing tools write them."""
