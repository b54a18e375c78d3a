"""The likelihood as a function of the parameters, and its profiles."""
