"""Sizes, precisions, placements and redundancy, searched at once."""
