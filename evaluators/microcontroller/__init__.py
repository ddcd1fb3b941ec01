"""Kernels on a bare processor, whose time is counted instead of measured."""
