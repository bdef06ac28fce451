"""What is predicted: classes or numbers. All that a fit does differently for them is here."""
