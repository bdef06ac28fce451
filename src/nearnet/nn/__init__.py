"""Layers, losses, optimizers and training, with hand-written backward passes."""
