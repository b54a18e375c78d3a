"""Numbers only: cross-products, kernels, extended precision, solve and rank."""
