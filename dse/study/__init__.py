"""What to ask: study files, and how one is bound to its problem."""
