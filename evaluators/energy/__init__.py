"""The energy model that every problem uses."""
