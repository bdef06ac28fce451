"""The ensemble of networks in a table model."""
