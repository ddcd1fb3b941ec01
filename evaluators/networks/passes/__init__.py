"""Rewritings of a graph that keep its meaning. Each also returns the names of the nodes that it removed."""
