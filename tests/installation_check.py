"""Check an installed ckmeans where pytest may be unavailable, as under emulation. Only NumPy is required.

    python tests/installation_check.py

Runs the known answers on each kernel that the processor supports, then everything that calls the operating system.
"""

import _thread
import mmap
import os
import pickle
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import numpy as np

import ckmeans
import known_answers
from ckmeans import _core
from ckmeans._core.instruction_sets import INSTRUCTION_SETS
from ckmeans._core.platform import process_memory
from helpers import adversarial_data

X = adversarial_data.make_rows("blobs", 20_000, 12)


def fit_model(n_threads):
    return ckmeans.KMeans(20, n_threads=n_threads, init="k-means++", tol=1e-2).fit(X)


def compute_model_digest(model):
    return known_answers.compute_digest(model.cluster_centers_, model.predict(X))


def check_cpu_detection():
    """NumPy detects the features independently."""
    numpy_features = np.empty.__self__.__cpu_features__  # NumPy 2 renamed the module that defines `empty`
    for name, features in INSTRUCTION_SETS.items():
        if find_spec(f"ckmeans._core.targets.{name}"):
            is_supported = all(numpy_features.get(feature.upper().replace("FMA", "FMA3")) for feature in features)
            assert _core.detect_cpu_features().issuperset(features) == is_supported, name


def check_threads():
    with ThreadPoolExecutor(3) as executor:
        models = list(executor.map(fit_model, [1, 2, 7, None]))
    assert len(set(map(compute_model_digest, models))) == 1


def check_interrupt():
    model = ckmeans.KMeans(500, n_init=10**4, n_threads=3)
    threading.Timer(0.3, _thread.interrupt_main).start()
    try:
        model.fit(X)
    except KeyboardInterrupt:
        assert not hasattr(model, "labels_")
    else:
        raise AssertionError("The fit ended before the interrupt.")


def check_saving():
    model = fit_model(2)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.npz")
        ckmeans.KMeans.from_centers(X[:2]).save(path)
        model.save(path)
        assert os.listdir(directory) == [path.name]
        copies = ckmeans.load(path), pickle.loads(pickle.dumps(model))
    assert set(map(compute_model_digest, copies)) == {compute_model_digest(model)}


def check_memory_mapping():
    assert process_memory.get_memory_limit() > X.nbytes
    with tempfile.TemporaryFile() as file:
        file.write(X.tobytes())
        file.flush()
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    mapped_rows = np.ndarray(X.shape, X.dtype, mapping)
    model = fit_model(2)
    for _ in range(2):
        assert np.array_equal(model.predict(mapped_rows), model.labels_)
        process_memory.evict_mapped_pages(mapping, 1, len(mapping))


def main():
    check_cpu_detection()
    n_failures = 0
    for name in _core.list_kernels():
        _core.select_kernel(name)
        n_failures += known_answers.main()
        check_threads()
    check_interrupt()
    check_saving()
    check_memory_mapping()
    print("CPU detection, threads, interrupts, saving and memory mapping work")
    return n_failures


if __name__ == "__main__":
    sys.exit(main())
