"""Strategies that choose which designs to evaluate."""
