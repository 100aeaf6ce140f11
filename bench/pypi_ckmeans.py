"""Times PyPI's ckmeans, and prints JSON. The suite `one_column` runs this script in that package's own environment.

python -I pypi_ckmeans.py values.npy k
"""

import json
import sys
import time

import numpy as np

import ckmeans

MIN_RUNS = 3
MIN_TOTAL_SECONDS = 0.1
SKIP_REPEAT_SECONDS = 3.0


def main() -> None:
    values, k = np.load(sys.argv[1]), int(sys.argv[2])
    times: list[float] = []
    while len(times) < MIN_RUNS or sum(times) < MIN_TOTAL_SECONDS:
        start_time = time.perf_counter()
        clusters = ckmeans.ckmeans(values, k)
        times.append(time.perf_counter() - start_time)
        if times[0] > SKIP_REPEAT_SECONDS:
            break
    print(json.dumps({"seconds": min(times), "runs": len(times), "cluster_sizes": list(map(len, clusters))}))


if __name__ == "__main__":
    main()
