"""Each operator's shape, cost and meaning."""
