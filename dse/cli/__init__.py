"""The dse command."""
