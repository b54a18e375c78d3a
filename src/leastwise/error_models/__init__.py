"""The likelihoods beyond independent normal errors of one variance."""
