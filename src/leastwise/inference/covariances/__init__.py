"""Robust covariances, all built from row scores, and the bootstraps."""
