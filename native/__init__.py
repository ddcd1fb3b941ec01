"""The C code that is timed, and the steps that build and run it."""
