"""What users hold. `Fit` takes its methods from one file for each topic, and they only delegate."""
