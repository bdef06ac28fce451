"""One module for each table of results."""
