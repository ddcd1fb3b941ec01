"""`dse check` on a network's file."""
