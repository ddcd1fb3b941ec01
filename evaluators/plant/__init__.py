"""A user's own plant under bounded estimation errors."""
