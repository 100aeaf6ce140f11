"""Cluster five Gaussians of 300 points each, and print the rows with their clusters."""

import numpy as np
import pandas as pd

import ckmeans

rng = np.random.default_rng(0)
means = [(-4, 10), (5, 7), (-1, 1), (10, -10), (3, -3)]
covariances = [[[1.5, 1], [1, 1.5]], [[1, 2], [2, 6]], *[4 * np.eye(2)] * 3]
points = np.vstack([rng.multivariate_normal(*gaussian, 300) for gaussian in zip(means, covariances, strict=True)])
rows = pd.DataFrame(points, columns=["x", "y"])

model = ckmeans.KMeans(5).fit(rows)
print(rows.assign(cluster=model.labels_))
print("centers:", model.cluster_centers_.round(2), sep="\n")

ckmeans.plot.clusters(model, rows).figure.savefig("five_gaussians.png")
print("saved five_gaussians.png")
