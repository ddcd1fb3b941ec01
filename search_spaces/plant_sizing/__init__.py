"""Choose a network from a catalogue for each state of a user's own plant."""
