"""`predict` on one row, where the fixed overhead of a call dominates its time."""

from argparse import Namespace
from typing import Any

from bench import data
from bench.compare import Case, run_comparison
from bench.libraries import CKMEANS, Job, create_fitted_model, get_estimator_factory

MIN_PREDICT_SPEEDUP = 10


def create_array_predict_job(library: str) -> Job:
    X = data.make_blobs(2000, 12, 8, "float64")
    model = create_fitted_model(library, data.select_initial_centers(X, 8))
    row = X[:1]
    return Job(lambda: model.predict(row))


def create_frame_predict_job(library: str, is_mixed: bool) -> Job:
    table = data.load_frame("diamonds").sample(2000, random_state=0)
    numeric_columns = list(table.select_dtypes("number"))
    if not is_mixed:
        table = table[numeric_columns].astype(float).copy()
    model: Any = get_estimator_factory(library)(8, random_state=0)
    if is_mixed and library != CKMEANS:
        from sklearn.compose import make_column_transformer
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import OneHotEncoder, StandardScaler

        encoder = make_column_transformer((StandardScaler(), numeric_columns), remainder=OneHotEncoder())
        model = make_pipeline(encoder, model)
    model.fit(table)
    row = table[:1]
    return Job(lambda: model.predict(row))


def run_suite(options: Namespace) -> bool:
    cases = [
        Case("predict/1x12", create_array_predict_job, (), MIN_PREDICT_SPEEDUP, detail="k=8"),
        Case("predict/frame", create_frame_predict_job, (False,), detail="1x7, k=8"),
        Case("predict/mixed", create_frame_predict_job, (True,), detail="1x10, k=8"),
    ]
    method = (
        f"{__doc__} The frames are one pandas row of diamonds; with its text columns, the baseline is a pipeline that "
        "standardizes and one-hot encodes."
    )
    return run_comparison(options, "small", method, cases, ["sklearn"])
