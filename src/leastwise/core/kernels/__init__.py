"""Compiled loops over rows. Their modules import Numba, so only large jobs load them."""
