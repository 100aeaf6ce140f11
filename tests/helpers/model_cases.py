"""Fitted models of every variant, for the serialization tests."""

import numpy as np
import pandas as pd

from ckmeans import KMeans, MiniBatchKMeans

RNG = np.random.default_rng(0)
GROUPS = np.arange(120) % 3
NUMERIC_ROWS = RNG.normal(size=(120, 3)) + 3 * np.eye(3)[GROUPS]
NOISY_GROUPS = np.where(RNG.random(120) < 0.2, RNG.integers(0, 3, 120), GROUPS)
TABLE = pd.DataFrame(
    {
        "größe": NUMERIC_ROWS[:, 0] * 1000 + 1e6,
        "colour": np.array(["red", 'gr"een\n\0', None], object)[NOISY_GROUPS],
        "constant": 7.0,
        "flag": GROUPS == 1,
        "id": [f"row {row}" for row in range(120)],
        "anything": np.array([1, "one", 2.5, 2**70, "1"], object)[NOISY_GROUPS + RNG.integers(0, 3, 120)],
        "weight": NUMERIC_ROWS[:, 1],
    }
)
NEW_TABLE = TABLE[:12].assign(colour=["red", "purple", None] * 4, weight=NUMERIC_ROWS[:12, 2])
ORDERED_TABLE = TABLE.assign(grade=pd.Categorical.from_codes(2 * NOISY_GROUPS - 1, list("edcba"), ordered=True))
NUMBERED_TABLE = pd.DataFrame(NUMERIC_ROWS, columns=list("xyz")).assign(row_id=range(120), note=TABLE["id"])
TYPED_TABLE = pd.DataFrame(
    {
        "when": pd.date_range("2024-03-30", periods=120, freq="h", tz="Europe/Paris"),
        "vector": list(NUMERIC_ROWS),
        "latency": pd.to_timedelta(100 * GROUPS + NOISY_GROUPS, "ns"),
    }
)


def make_edited_model():
    model = KMeans(4).fit(TABLE)
    model.cluster_centers_ = model.cluster_centers_[[2, 0, 1]]
    model.cluster_centers_[0, 0] = 1e6
    model.cluster_centers_[1, 1] = "red"
    return model


# Each value is (a function that returns the model, rows to predict on).
MODEL_CASES = {
    "numeric": (lambda: KMeans(3, init=NUMERIC_ROWS[:3], tol=0).fit(NUMERIC_ROWS), NUMERIC_ROWS[:12, ::-1]),
    "cosine": (lambda: KMeans(4, metric="cosine").fit(NUMERIC_ROWS), NUMERIC_ROWS[:12, ::-1]),
    "median": (lambda: KMeans(3, p=1).fit(NUMERIC_ROWS, sample_weight=GROUPS + 0.5), NUMERIC_ROWS[:12, ::-1]),
    "cubic": (lambda: KMeans(3, p=3).fit(NUMERIC_ROWS), NUMERIC_ROWS[:12, ::-1]),
    "from_centers": (lambda: KMeans.from_centers(NUMERIC_ROWS[:5]), NUMERIC_ROWS[:12, ::-1]),
    "scaled": (lambda: KMeans(3, scale=True).fit(TABLE.iloc[:, [0, 2, 6]]), NEW_TABLE.iloc[:, [0, 2, 6]]),
    "mixed": (lambda: KMeans(3).fit(TABLE), NEW_TABLE),
    "mixed_unscaled": (lambda: KMeans(9, p=1, scale=False).fit(TABLE), NEW_TABLE),
    "categorical": (
        lambda: KMeans(3).fit(TABLE.iloc[:, [1, 3, 5]].to_numpy()),
        NEW_TABLE.iloc[:, [1, 3, 5]].to_numpy(),
    ),
    "ordered": (lambda: KMeans(3, feature_weights={"flag": 2, 0: 0}).fit(ORDERED_TABLE), ORDERED_TABLE[:12]),
    "weighted_cosine": (
        lambda: KMeans(3, metric="cosine", feature_weights={"x": 3, "note": 0}).fit(NUMBERED_TABLE),
        NUMBERED_TABLE[list("xyz")][:12],
    ),
    "dates_and_vectors": (lambda: KMeans(3).fit(TYPED_TABLE), TYPED_TABLE[:12]),
    "stream": (
        lambda: MiniBatchKMeans(3).partial_fit(ORDERED_TABLE[:90]).partial_fit(ORDERED_TABLE[90:99]),
        ORDERED_TABLE[:12],
    ),
    "edited": (make_edited_model, NEW_TABLE),
}
