"""What a model says of new rows: predictions, calibration and marginal means."""
