"""Covariances, tests, ANOVA, prediction, influence and simulation."""
