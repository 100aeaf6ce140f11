"""Plot how three centers move from a poor initialization to the means of three Gaussians."""

import numpy as np

import ckmeans

rng = np.random.default_rng(0)
means = np.array([[0.0, 0.0], [6.0, 1.0], [2.5, 5.5]])
X = means[rng.integers(3, size=500)] + rng.standard_normal((500, 2))

model = ckmeans.KMeans(3, init=[[-3, 5], [-1, 8], [-3, 2]])
for step in model.steps(X):
    print(f"iteration {step.iteration}: loss {step.inertia:7.1f}, {step.moved:3} moved")
print("centers:", step.centers.round(2), "true centers:", means, sep="\n")

ckmeans.plot.steps(model, X, true_centers=means).savefig("three_gaussians.png")
print("saved three_gaussians.png")
