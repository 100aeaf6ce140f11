"""scikit-learn's GridSearchCV over a pipeline, with only the import of KMeans changed."""

from argparse import Namespace

from bench import data
from bench.compare import Case, run_comparison
from bench.libraries import CKMEANS, Job


def create_job(library: str, is_mixed: bool) -> Job:
    from sklearn.compose import make_column_transformer
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    table = data.load_frame("diamonds")
    numeric_columns = list(table.select_dtypes("number"))
    remainder = OneHotEncoder(sparse_output=False) if is_mixed else "drop"
    encoder = make_column_transformer((StandardScaler(), numeric_columns), remainder=remainder)
    if library == CKMEANS:
        from ckmeans import KMeans
    else:
        from sklearn.cluster import KMeans
    pipeline = make_pipeline(encoder, KMeans(random_state=0))
    search = GridSearchCV(pipeline, {"kmeans__n_clusters": [8, 16, 32]}, cv=3, error_score="raise")
    return Job(lambda: search.fit(table), lambda result: {"loss": result.best_estimator_[-1].inertia_})


def run_suite(options: Namespace) -> bool:
    method = (
        f"{__doc__} Three folds of diamonds for k = 8, 16 and 32. The time includes the pipeline's standardization, "
        "and for the mixed table its one-hot encoding."
    )
    cases = [Case("numeric", create_job, (False,)), Case("mixed", create_job, (True,))]
    return run_comparison(options, "pipeline", method, cases, ["sklearn"])
