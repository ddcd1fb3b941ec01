"""Running stages: hashing, caching, scheduling and workers."""
