"""Compiling every kernel ahead of time, for `nearnet compile`."""
