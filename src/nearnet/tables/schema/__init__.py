"""What each column holds: decided at fit, and applied to later tables."""
