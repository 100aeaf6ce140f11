"""Times one fit of k-means-constrained, in that package's own environment: X.npy, k and the seed in, JSON out."""

import json
import sys
import time

import numpy as np
from k_means_constrained import KMeansConstrained

if __name__ == "__main__":
    X, k, seed = np.load(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    model = KMeansConstrained(k, size_min=len(X) // k, size_max=-(-len(X) // k), n_init=1, random_state=seed)
    start_time = time.perf_counter()
    model.fit(X)
    seconds = time.perf_counter() - start_time
    print(json.dumps([seconds, model.cluster_centers_.tolist(), model.labels_.tolist()]))
