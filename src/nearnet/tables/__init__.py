"""From files to typed columns to numbers."""
