"""Free text and sparse matrices: from n-grams to a few dense scores that the blend can use."""
