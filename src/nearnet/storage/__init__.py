"""The model file. docs/model-file.md gives its format."""
