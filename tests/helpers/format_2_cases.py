"""The models in tests/storage/format_2/, and their inputs. A case never changes once a release has recorded it.

python -m helpers.format_2_cases     in tests/; records the cases that have no files yet
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd

from ckmeans import KMeans, KMeansConstrained, MiniBatchKMeans, load
from helpers.sparse_data import draw_uniform, make_documents

DATA_DIRECTORY = Path(__file__).parents[1] / "storage" / "format_2"
ANSWERS_PATH = DATA_DIRECTORY / "answers.json"
N_ROWS = 90
N_STORED_ROWS = 6  # of `transform`
GROUPS = np.arange(N_ROWS) % 3
PARAMETERS = ("n_clusters", "p", "metric", "scale", "feature_weights", "allow_missing", "size_min")
ATTRIBUTES = ("labels_", "inertia_", "n_iter_", "seed_", "ignored_features_", "breaks_", "cluster_offsets_", "n_steps_")


def make_numbers(n_columns=3):
    return draw_uniform(1, (N_ROWS, n_columns)) + GROUPS[:, None] * (1 + np.arange(n_columns) % 2)


def make_incomplete_numbers():
    numbers = np.where(draw_uniform(2, (N_ROWS, 3)) < 0.15, np.nan, make_numbers())
    numbers[1] = np.nan
    return numbers


def make_table():
    numbers = make_numbers()
    return pd.DataFrame(
        {
            "mass": make_incomplete_numbers()[:, 0],
            "length": numbers[:, 1],
            "city": np.array(["Oslo", "Lima", "Pune", "São Paulo"])[np.where(numbers[:, 2] % 1 < 0.1, 3, GROUPS)],
            "grade": pd.Categorical.from_codes(GROUPS, ["low", "medium", "high"], ordered=True),
            "email": [f"user{index}@example.org" for index in range(N_ROWS)],
            "constant": 7,
        }
    )


def make_temporal_table():
    seconds = (86_400 * make_numbers()).astype(np.int64)
    return pd.DataFrame(
        {
            "start": pd.to_datetime(1_700_000_000 + seconds[:, 0], unit="s", utc=True),
            "duration": pd.to_timedelta(seconds[:, 1], unit="s"),
            "day": [f"{13 + 5 * group}/04/2024" for group in GROUPS],
            "embedding": list(make_numbers(4)),
        }
    )


def make_sparse_rows():
    return make_documents(N_ROWS, 40, n_topics=3)


# name: (the function that returns the input, the estimator)
CASES = {
    "numeric": (make_numbers, KMeans(3)),
    "median": (make_numbers, KMeans(3, p=1, scale=True, feature_weights=[2, 0, 1])),
    "cosine": (make_numbers, KMeans(3, metric="cosine")),
    "one_column": (lambda: make_numbers(1), KMeans(3)),
    "missing": (make_incomplete_numbers, KMeans(3, allow_missing=True)),
    "mixed": (make_table, KMeans(3, feature_weights={"length": 2})),
    "temporal": (make_temporal_table, KMeans(3)),
    "sparse": (make_sparse_rows, KMeans(3, metric="cosine")),
    "sparse_scaled": (make_sparse_rows, KMeans(3, scale=True, feature_weights={0: 2, 1: 0})),
    "sparse_init": (make_sparse_rows, KMeans(3, init=make_sparse_rows()[:3])),
    "constrained": (make_numbers, KMeansConstrained(3, size_min=[10, 20, 45])),
    "constrained_mixed": (make_table, KMeansConstrained(4)),
    "stream": (make_numbers, MiniBatchKMeans(3)),
    "stream_mixed": (make_table, MiniBatchKMeans(3)),
    "stream_sparse": (make_sparse_rows, MiniBatchKMeans(3)),
}


def compute_answers(model, X):
    """Return the results of the model as JSON text by name, in which NaN equals NaN."""
    description = pd.DataFrame(model.describe())
    answers = {name: getattr(model, name) for name in ATTRIBUTES if hasattr(model, name)}
    answers |= {
        "class": type(model).__name__,
        "parameters": {name: getattr(model, name) for name in PARAMETERS if hasattr(model, name)},
        "centers": [[str(value) for value in center] for center in model.cluster_centers_],
        "predict": model.predict(X),
        "transform": model.transform(X[:N_STORED_ROWS]),
        "score": model.score(X),
        "sizes": description["size"],
        "loss_shares": description["loss_share"],
    }
    return {name: json.dumps(value, default=lambda array: array.tolist()) for name, value in answers.items()}


def fit_case(name):
    make_input, model = CASES[name]
    X = make_input()
    if isinstance(model, MiniBatchKMeans):
        return model.partial_fit(X[:60]).partial_fit(X[60:]), X
    return model.fit(X), X


def record_new_cases():
    answers = json.loads(ANSWERS_PATH.read_text("utf-8"))
    for name in CASES:
        if name not in answers:
            model, X = fit_case(name)
            model.save(DATA_DIRECTORY / f"{name}.npz")
            loaded = load(DATA_DIRECTORY / f"{name}.npz")  # its `init` refers to no version of SciPy
            (DATA_DIRECTORY / f"{name}.pickle").write_bytes(pickle.dumps(loaded, protocol=4))
            answers[name] = compute_answers(model, X)
    ANSWERS_PATH.write_text(json.dumps(answers, indent=1) + "\n", "utf-8")


if __name__ == "__main__":
    record_new_cases()
