"""Every release must load the files in format_2/ and reproduce their stored results. Never regenerate them."""

import json
import pickle

import pytest

import ckmeans
from helpers.format_2_cases import ANSWERS_PATH, CASES, DATA_DIRECTORY, N_ROWS, compute_answers

ANSWERS = json.loads(ANSWERS_PATH.read_text("utf-8"))


def load_model(file_name):
    path = DATA_DIRECTORY / file_name
    return ckmeans.load(path) if path.suffix == ".npz" else pickle.loads(path.read_bytes())


@pytest.mark.parametrize("suffix", [".npz", ".pickle"])
@pytest.mark.parametrize("case", CASES)
def test_model_reproduces_stored_answers(case, suffix):
    make_input, _ = CASES[case]
    assert compute_answers(load_model(case + suffix), make_input()) == ANSWERS[case]


@pytest.mark.parametrize("suffix", [".npz", ".pickle"])
@pytest.mark.parametrize("case", ["stream", "stream_mixed", "stream_sparse"])
def test_stream_resumes_with_its_earlier_rows(case, suffix):
    make_input, _ = CASES[case]
    model = load_model(case + suffix)
    for _ in range(5):  # enough growth for a refit, which reads the saved summary
        model.partial_fit(make_input())
    assert model.describe()["size"].sum() == pytest.approx(6 * N_ROWS)
