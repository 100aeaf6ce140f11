"""The scripts in examples/ run and give the expected results."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    """Return a function that runs an example, checks its saved image, and returns (global variables, stdout)."""

    def run_script(name):
        monkeypatch.chdir(tmp_path)
        plt.switch_backend("agg")
        variables = runpy.run_path(str(EXAMPLES / f"{name}.py"))
        plt.close("all")
        assert plt.imread(f"{name}.png").std() > 0.05
        return variables, capsys.readouterr().out

    return run_script


def compute_nearest_distances(means, centers):
    return np.linalg.norm(np.array(means)[:, None] - centers, axis=2).min(axis=1)


def test_watermelon_matches_the_published_trace(run_example):
    variables, stdout = run_example("watermelon")
    published = np.loadtxt(EXAMPLES / "data/watermelon_trace.csv", delimiter=",", skiprows=1)[:, 2:].reshape(9, 3, 2)
    centers = [step.centers for step in variables["model"].steps(variables["melons"])]
    np.testing.assert_allclose(centers, published, rtol=0, atol=1e-8)
    assert "sizes [11  8 10] after 9 iterations" in stdout


def test_three_gaussians_converge_to_their_means(run_example):
    variables, stdout = run_example("three_gaussians")
    assert variables["X"].shape == (500, 2)
    assert compute_nearest_distances(variables["means"], variables["step"].centers).max() < 0.25
    assert "  0 moved" in stdout


def test_five_gaussians_converge_to_their_means(run_example):
    variables, stdout = run_example("five_gaussians")
    assert compute_nearest_distances(variables["means"], variables["model"].cluster_centers_).max() < 0.4
    assert "[1500 rows x 3 columns]" in stdout
