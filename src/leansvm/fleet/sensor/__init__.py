"""A sensor: it reads rows, chooses a few, and delivers them exactly once."""
