"""A whole fleet in one process, beside simpler ways to train from many sensors."""
