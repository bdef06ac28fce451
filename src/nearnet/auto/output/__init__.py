"""What `predict` writes: the `columns` of answers, and a `folder` of them."""
