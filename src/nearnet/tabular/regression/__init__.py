"""What only a model of numbers has: a linear member, a trend beyond the data, and intervals."""
