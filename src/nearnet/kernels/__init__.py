"""What every compiled kernel stands on: the JIT, threads, CPU features and vectors."""
