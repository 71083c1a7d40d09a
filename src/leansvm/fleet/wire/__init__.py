"""What sensors and the hub say to each other, and in which bytes."""
