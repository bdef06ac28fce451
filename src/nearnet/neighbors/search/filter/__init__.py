"""Filter and refine: cheap bounds rule most rows out, and the rest are measured exactly.

docs/exactness.md derives the bounds.
"""
