"""Write calibration.csv: a simulated assay whose truth is known. Run it from the root of the repository."""

import numpy as np

generator = np.random.default_rng(2)
concentration = np.repeat([0.25, 0.5, 1, 2, 5, 10, 20, 50, 100, 200], 6)
noise = 0.25 * concentration**0.7 * generator.standard_normal(len(concentration))
signal = 0.4 + 2.0 * concentration + noise
signal[45] *= 1.6  # One standard at 50 was spoilt.
signal = np.maximum(signal, 1.0)  # The instrument reports anything below its detection limit as 1.

np.savetxt(
    "examples/calibration.csv", np.c_[concentration, signal], fmt=["%g", "%.3f"], delimiter=",",
    header="concentration,signal", comments="",
)  # fmt: skip
