"""One package or module for each file format: its reader, and the runtime against which that is checked."""
