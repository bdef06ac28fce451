"""The neighbours in a table model: the space that they are sought in, and their tuning."""
