"""Redundant accelerators: fault campaigns, the schemes that combine their outputs, and the errors left."""
