"""The guided strategy: Gaussian processes, and the expected gain in hypervolume."""
