"""One picture each, on Matplotlib axes."""
