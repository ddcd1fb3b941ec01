"""Networks that estimate the state of the car from a scan."""
