"""The one description of a network: a typed graph with static shapes, its operators, readers and passes."""
