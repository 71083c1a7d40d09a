"""Facts as lines and tables for people, on a terminal or a page."""
