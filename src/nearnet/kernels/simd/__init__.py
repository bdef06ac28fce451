"""SIMD vectors and the instructions on them, in LLVM IR."""
