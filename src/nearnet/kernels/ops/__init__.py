"""Operations on whole arrays: elementwise rules, matrix products and random masks."""
