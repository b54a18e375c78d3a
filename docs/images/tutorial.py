"""Make the pictures of docs/tutorial.md. Run it from the root of the repository."""

import matplotlib.pyplot as plt

import leastwise as lw

m = lw.fit("sales ~ advertising", "examples/advertising.csv")
m.plot_likelihood("Intercept", "advertising").figure.savefig("docs/images/tutorial-likelihood.png", dpi=80)

figure, axes = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained", sharey=True)
for ax, formula in zip(axes, ["body_mass_g ~ bill_depth_mm", "body_mass_g ~ bill_depth_mm + species"], strict=True):
    lw.fit(formula, "examples/penguins.csv").plot_fit(ax=ax).set_title(formula)
figure.savefig("docs/images/tutorial-species.png", dpi=85)
