"""The options of the workflows, which the command line shows as they are."""
