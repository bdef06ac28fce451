"""Looking into a fitted table model: why it answers so, and when not to trust it."""
