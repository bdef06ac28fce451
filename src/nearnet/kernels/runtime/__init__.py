"""Compiling, caching and running kernels: the JIT decorators, the processor and threads."""
