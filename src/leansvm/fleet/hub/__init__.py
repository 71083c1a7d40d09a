"""The hub: it stores rows, trains, and publishes a model for the sensors."""
