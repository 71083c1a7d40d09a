"""What the estimators' fits share."""
