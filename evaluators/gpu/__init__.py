"""GPUs, the ways to split one, and the latency and energy of networks on a share of it."""
