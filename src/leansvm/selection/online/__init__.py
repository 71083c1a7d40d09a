"""Deciding on the rows of a stream, with a model that is trained here or elsewhere."""
