"""Every release must load the files in format_1/ and reproduce their stored results. Never regenerate them."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ckmeans

DATA_DIRECTORY = Path(__file__).parent / "format_1"
ANSWERS = json.loads((DATA_DIRECTORY / "answers.json").read_text("utf-8"))


def get_input_rows(expected):
    return pd.DataFrame(expected["rows"], columns=expected["names"], dtype=object)


def assert_matches_answers(model, expected):
    rows = get_input_rows(expected)
    rtol = 0 if model.p in (1, 2) else 1e-13
    assert repr(model.cluster_centers_.tolist()) == repr(expected["centers"])
    assert model.predict(rows).tolist() == np.argmin(expected["distances"], axis=1).tolist()
    np.testing.assert_allclose(model.transform(rows), expected["distances"], rtol=rtol)
    for name, value in expected["attributes"].items():
        assert np.array_equal(getattr(model, name), value)
    if "sizes" in expected:
        assert model.describe()["size"].tolist() == expected["sizes"]


@pytest.mark.parametrize("case", ANSWERS)
def test_saved_model_reproduces_stored_answers(case, kernel):
    assert_matches_answers(ckmeans.load(DATA_DIRECTORY / f"{case}.npz"), ANSWERS[case])


def test_pickle_reproduces_stored_answers():
    assert_matches_answers(pickle.loads((DATA_DIRECTORY / "mixed.pickle").read_bytes()), ANSWERS["mixed"])


@pytest.mark.parametrize("case", ANSWERS)
def test_entries_match_the_documented_format(case):
    entries = dict(np.load(DATA_DIRECTORY / f"{case}.npz"))
    header = json.loads(entries["header"].item())
    rows = np.array(ANSWERS[case]["rows"], object)
    p = header["p"]
    categorical = [column_index for column_index, levels in enumerate(header["levels"]) if levels is not None]
    x = np.delete(rows, categorical, axis=1).astype(float)[:, entries.get("used", slice(None))]
    x = (x - entries.get("shift", 0)) * entries.get("factor", 1)
    if header["metric"] == "cosine":
        actual = 1 - x @ entries["points"].T / np.linalg.norm(x, axis=1, keepdims=True)
    else:
        powers = (np.abs(x[:, None] - entries["points"]) ** p).sum(axis=2)
        level_offset = profile_offset = 0
        for j, column in enumerate(entries.get("profiled", [])):
            levels = header["levels"][categorical[column]]
            profile_indices = entries["profile_of"][level_offset:][: len(levels) + 1].astype(int)
            codes = [levels.index(value) if value in levels else len(levels) for value in rows[:, categorical[column]]]
            profiles = entries["profiles"][profile_offset + profile_indices[codes]]
            powers += (np.abs(profiles[:, None] - entries["points_profiles"][:, j]) ** p).sum(axis=2)
            level_offset = level_offset + len(profile_indices)
            profile_offset = profile_offset + profile_indices.max() + 1
        actual = powers ** (1 / p)
    np.testing.assert_allclose(actual, ANSWERS[case]["distances"], atol=1e-12)


@pytest.mark.filterwarnings("ignore::ckmeans.ConvergenceWarning")
@pytest.mark.parametrize("case", ["mixed", "mixed_plain", "levels", "scaled", "cosine"])
def test_a_saved_model_can_be_refitted(case):
    model = ckmeans.load(DATA_DIRECTORY / f"{case}.npz").set_params(warm_start=True)
    rows = pd.concat([get_input_rows(ANSWERS[case])] * 2)
    model = pickle.loads(pickle.dumps(model.fit(rows)))
    assert model.predict(rows).tolist() == model.labels_.tolist()
    assert model.feature_importances_.sum() == pytest.approx(1)
