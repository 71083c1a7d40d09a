"""Formats that run without leansvm. Each is one file that reads a `Portable`."""
