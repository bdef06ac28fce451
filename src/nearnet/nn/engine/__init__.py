"""What makes `Model.step` fast: tracing it once, and replaying it on threads."""
