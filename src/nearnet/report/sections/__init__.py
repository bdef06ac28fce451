"""The parts of the page: one file for each of the reader's questions."""
