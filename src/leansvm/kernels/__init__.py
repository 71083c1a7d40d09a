"""Kernel values, dense and sparse, computed in tiles and never stored whole."""
