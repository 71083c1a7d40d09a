"""The search that both budgeted selectors run: try rows, and keep those that help most."""
