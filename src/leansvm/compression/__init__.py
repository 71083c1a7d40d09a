"""Models of few free vectors, which answer nearly as a trained one does."""
