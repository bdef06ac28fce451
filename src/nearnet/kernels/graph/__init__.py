"""Tracing kernel calls into a graph, and replaying it without Python."""
