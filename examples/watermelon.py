"""Reproduce a published run of Lloyd's algorithm on 29 watermelons."""

from pathlib import Path

import numpy as np
import pandas as pd

import ckmeans

data_directory = Path(__file__).parent / "data"
melons = pd.read_csv(data_directory / "watermelon.csv").tail(29)
trace = pd.read_csv(data_directory / "watermelon_trace.csv", index_col=["iteration", "cluster"])

model = ckmeans.KMeans(3, init=trace.loc[0])
for step in model.steps(melons):
    max_error = np.abs(step.centers - trace.loc[step.iteration].to_numpy()).max()
    print(f"iteration {step.iteration}: loss {step.inertia:.4f}, {step.moved:2} moved, {max_error:.0e} from the trace")

model.fit(melons)
print(f"sizes {np.bincount(model.labels_)} after {model.n_iter_} iterations")

ckmeans.plot.steps(model, melons).savefig("watermelon.png")
print("saved watermelon.png")
