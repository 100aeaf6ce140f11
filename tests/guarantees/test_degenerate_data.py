"""Ill-conditioned and degenerate data on which k-means implementations commonly fail."""

import re

import numpy as np
import pandas as pd
import pytest

from ckmeans import ConvergenceWarning, KMeans, MinkovDM, kmeans_plusplus, minkowski, sweep
from helpers import adversarial_data, oracle
from helpers.assertions import assert_same_bits
from helpers.blobs import is_same_partition
from helpers.public_calls import FIT_VARIANTS, INITS, make_variant_inputs, take_rows


def assert_labels_are_nearest(model, X, labels):
    """Compare with `transform`, which other tests verify. Its root may round two distances to the same value."""
    distances = model.transform(X)
    assert np.isfinite(distances).all()
    assert (distances[np.arange(len(X)), labels] <= distances.min(axis=1) * (1 + 1e-15)).all()


@pytest.mark.parametrize("variant", FIT_VARIANTS)
def test_float32_coordinates_with_a_large_offset(variant):
    coordinates = ([48.137, 11.575] + 0.01 * adversarial_data.PortableRandom(0).normal(3000, 2)).astype(np.float32)
    X, parameters = make_variant_inputs(variant, coordinates)
    model = KMeans(20, **parameters).fit(X)
    assert len(set(model.labels_)) == 20
    assert_labels_are_nearest(model, X, model.labels_)
    assert_same_bits(model.predict(X), model.labels_)
    if variant == "default":
        assert_same_bits(model.labels_, oracle.find_nearest(coordinates, model.cluster_centers_))


@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("variant", FIT_VARIANTS)
def test_sentinel_outlier_does_not_cause_early_convergence(variant, init):
    X = adversarial_data.make_rows("uniform", 1500, 3)
    X[700, 1] = 999999
    X, parameters = make_variant_inputs(variant, X)
    default_tol_model, zero_tol_model = (
        KMeans(8, **parameters | {"init": init, "n_init": 1}, tol=tol).fit(X) for tol in (1e-4, 0)
    )
    if default_tol_model.cluster_centers_.dtype == object:  # `tol` also changes the profiles, and with them the loss
        *_, last_step = default_tol_model.steps(X)
        assert init == "auto" or last_step.iteration > 1  # the search can end at a fixed point
        assert last_step.iteration == 0 or last_step.moved <= 0.01 * len(X)
    else:
        assert default_tol_model.inertia_ <= 1.02 * zero_tol_model.inertia_


@pytest.mark.parametrize("init", [*INITS, "given"])
@pytest.mark.parametrize("variant", FIT_VARIANTS)
def test_fewer_distinct_rows_than_clusters(variant, init):
    distinct_rows, parameters = make_variant_inputs(variant, adversarial_data.make_rows("blobs", 4, 3))
    X = take_rows(distinct_rows, np.arange(400) % 4)
    with pytest.warns(ConvergenceWarning, match="only 4 distinct rows") as warning_records:
        model = KMeans(10, tol=0, **parameters | {"init": X[:10] if init == "given" else init}).fit(X)
    assert len(warning_records) == 1
    assert model.n_iter_ <= 2
    assert model.inertia_ < 1e-25
    assert np.isfinite(model.cluster_centers_[:, :3].astype(float)).all()
    assert is_same_partition(model.labels_, np.arange(400) % 4)


@pytest.mark.parametrize("variant", ["default", "mixed"])
def test_few_distinct_rows_in_seeding_steps_and_sweep(variant):
    X = take_rows(make_variant_inputs(variant, adversarial_data.make_rows("blobs", 4, 3))[0], np.arange(400) % 4)
    with pytest.warns(ConvergenceWarning, match="only 4 distinct rows"):
        assert set(kmeans_plusplus(X, 10)[1] % 4) == {0, 1, 2, 3}
    with pytest.warns(ConvergenceWarning, match="only 4 distinct rows"):
        assert len(list(KMeans(10, tol=0).steps(X))) <= 3
    with pytest.warns(ConvergenceWarning, match="only 4 distinct rows"):
        assert sweep(X, [2, 4, 10]).best.n_clusters == 4


@pytest.mark.parametrize("outlier_value", [-1e3, 1e15, 1e60])
@pytest.mark.parametrize("n_outliers", [1, 5, 6])
@pytest.mark.parametrize("variant", FIT_VARIANTS)
def test_distant_initial_centers_leave_no_empty_cluster(variant, n_outliers, outlier_value):
    X, parameters = make_variant_inputs(variant, adversarial_data.make_rows("blobs", 300, 3) + 20)
    initial_centers = X[:6].copy()
    if isinstance(X, pd.DataFrame):
        initial_centers.iloc[:n_outliers, :3] = outlier_value
    else:
        initial_centers[:n_outliers, :3] = outlier_value
    model = KMeans(6, init=initial_centers, **parameters | {"n_init": 1}).fit(X)
    assert set(model.labels_) == set(range(6))
    assert_labels_are_nearest(model, X, model.labels_)


GROUPS = np.arange(90) % 3
SEPARATED_ROWS = 20 * np.eye(3)[GROUPS] + adversarial_data.PortableRandom(0).normal(90, 3)
RANGE_MESSAGE = re.compile(r"range.*e[+-]\d+")


@pytest.mark.parametrize("magnitude", [1e-320, 1e-300, 1e-170, 1e-101, 1e-98, 1e-64, 1e64, 1e98, 1e101, 1e170, 1e306])
@pytest.mark.parametrize("init", INITS)
@pytest.mark.parametrize("variant", FIT_VARIANTS)
def test_extreme_magnitudes_cluster_correctly_or_raise_a_range_error(variant, init, magnitude):
    has_categorical, parameters = FIT_VARIANTS[variant]
    parameters = parameters | {"init": init, "n_init": 6}
    X = SEPARATED_ROWS * magnitude
    if has_categorical:
        X = pd.DataFrame(X).add_prefix("x").assign(text=np.array(["a", "b", "c"])[GROUPS])
    try:
        model = KMeans(3, **parameters).fit(X)
    except ValueError as error:
        message = str(error)
    else:
        assert is_same_partition(model.labels_, GROUPS)
        assert np.isfinite([model.inertia_, model.score(X), *model.cluster_centers_[:, :3].flat]).all()
        assert_labels_are_nearest(model, X, model.predict(X))
        return
    assert RANGE_MESSAGE.search(message)
    assert not 1e-65 < magnitude < 1e65


@pytest.mark.parametrize("magnitude", [1e-170, 1e170])
def test_extreme_magnitudes_in_other_public_calls(magnitude):
    X = SEPARATED_ROWS * magnitude
    for call in (
        lambda: kmeans_plusplus(X, 3),
        lambda: sweep(X, [2, 3]),
        lambda: list(KMeans(3).steps(X)),
        lambda: KMeans.from_centers(X[:3]).predict(X),
        lambda: setattr(KMeans(3).fit(SEPARATED_ROWS), "cluster_centers_", X[:3]),
    ):
        with pytest.raises(ValueError, match=RANGE_MESSAGE):
            call()
    for p in 1, 2, 3, np.inf:
        np.testing.assert_allclose(minkowski(X, p=p), minkowski(SEPARATED_ROWS, p=p) * magnitude, rtol=1e-13)
        assert_same_bits(MinkovDM(p).fit(X, GROUPS).pairwise(X), minkowski(X, p=p))


@pytest.mark.parametrize("init", [*INITS, "given"])
@pytest.mark.parametrize("constant", [0, 1.0])
def test_distance_underflow_is_detected_when_other_values_are_normal(init, constant):
    """The squared differences underflow, although the maximum magnitude in X is 1."""
    X = np.column_stack([SEPARATED_ROWS * 1e-170, np.full(90, constant)])
    X[-1, -1] = 1
    with pytest.raises(ValueError, match=RANGE_MESSAGE):
        KMeans(4, init=X[-4:] if init == "given" else init).fit(X)
    with pytest.raises(ValueError, match=RANGE_MESSAGE):
        kmeans_plusplus(X, 4)


@pytest.mark.resources
def test_loss_of_20_million_float32_rows_is_exact():
    X = np.resize(np.float32([-1, 1, 99, 101]), (20_000_000, 1))
    model = KMeans(2, init=[[10], [90]]).fit(X)
    assert model.inertia_ == 2e7 == -model.score(X)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u8"])
@pytest.mark.parametrize("n", [5, 400])
def test_predict_with_a_different_dtype(dtype, n, kernel):
    for fit_dtype in "f4", "f8", "i4":
        model = KMeans(20).fit((20 + 3 * adversarial_data.make_rows("blobs", 400, 7)).astype(fit_dtype))
        X = np.abs(20 + 3 * adversarial_data.make_rows("blobs", n, 7, 1)).astype(dtype)
        assert_same_bits(model.predict(X), oracle.find_nearest(X, model.cluster_centers_))


@pytest.mark.parametrize("factor", [1e-9, 1e9])
@pytest.mark.parametrize("variant", FIT_VARIANTS)
def test_predict_with_a_different_magnitude(variant, factor, kernel):
    rows = adversarial_data.make_rows("blobs", 400, 7)
    X, parameters = make_variant_inputs(variant, rows)
    model = KMeans(20, max_iter=1000, **parameters).fit(X)
    for scaled in rows * factor, rows * np.resize([1, factor], (400, 1)), (rows * factor).astype(np.float32):
        new_rows, _ = make_variant_inputs(variant, scaled)
        assert_labels_are_nearest(model, new_rows, model.predict(new_rows))
        if variant == "default":
            assert_same_bits(model.predict(new_rows), oracle.find_nearest(scaled, model.cluster_centers_))


@pytest.mark.parametrize("metric", ["minkowski", "cosine"])
def test_rows_a_few_ulps_apart_converge(metric):
    """Without cycle detection, rounding of the means makes about a quarter of these runs cycle."""
    for rng in map(adversarial_data.PortableRandom, range(40)):
        X = rng.normal(3) * (1 + rng.integers(4, 40, 3) * 2.0**-52)
        model = KMeans(4, tol=0, max_iter=60, metric=metric).fit(X)
        assert model.converged_
        assert_same_bits(model.predict(X), model.labels_)
