"""Size the networks that estimate track width, wall distance and heading for the F1TENTH car."""
