"""The page that each command writes with ``--report``."""
