"""Figures derived from stored trials. Nothing here evaluates a design."""
