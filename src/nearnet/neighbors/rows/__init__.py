"""The rows that a fitted model holds, and how they change."""
