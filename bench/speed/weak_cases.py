"""The shapes on which `predict` and 20 iterations have led least: few columns, hundreds of centers, heavy tails."""

from argparse import Namespace

from bench.compare import Case, run_comparison
from bench.libraries import Job, compute_loss
from bench.speed import predict, random_problems
from bench.synthetic import Problem

BASELINES = ("sklearn", "intelex", "faiss")
PROBLEM_SEED = 5

# (n, d, k, dtype, distribution)
PREDICT_SHAPES = [
    (100_000, 10, 300, "float32", "no structure"),
    (100_000, 20, 200, "float32", "separated"),
    (100_000, 32, 500, "float32", "no structure"),
    (100_000, 50, 256, "float32", "heavy-tailed"),
    (200_000, 6, 100, "float32", "no structure"),
    (200_000, 16, 16, "float32", "separated"),
    (100_000, 24, 100, "float64", "no structure"),
    (20_000, 200, 50, "float32", "separated"),
    (20_000, 128, 600, "float32", "no structure"),
    (100_000, 14, 400, "float32", "unscaled columns"),
]
LLOYD_SHAPES = [
    (50_000, 10, 300, "float32", "heavy-tailed"),
    (30_000, 30, 200, "float32", "heavy-tailed"),
    (20_000, 100, 400, "float32", "heavy-tailed"),
    (50_000, 5, 500, "float32", "heavy-tailed"),
    (30_000, 20, 300, "float64", "heavy-tailed"),
    (5000, 300, 150, "float32", "heavy-tailed"),
    (30_000, 30, 200, "float32", "no structure"),
    (50_000, 16, 30, "float32", "separated"),
    (30_000, 40, 200, "float32", "unscaled columns"),
    (4000, 20, 400, "float32", "heavy-tailed"),
]


def create_predict_job(library: str, problem: Problem) -> Job:
    X, _ = problem.generate_data()
    centers = X[: problem.k].copy()
    predict_labels = predict.create_predictor(library, centers)
    return Job(lambda: predict_labels(X), lambda labels: {"loss": compute_loss(X, centers, labels)})


# name: (shapes, job factory, minimum speedup in geometric mean, minimum speedup on each)
CALLS = {
    "predict": (PREDICT_SHAPES, create_predict_job, predict.MIN_MEAN_SPEEDUP, predict.MIN_SPEEDUP),
    "lloyd": (LLOYD_SHAPES, random_problems.create_job, 5, 2.5),
}


def run_suite(options: Namespace) -> bool:
    targets_met = []
    for name, (shapes, create_job, min_mean_speedup, min_speedup) in CALLS.items():
        cases = []
        for index, (n, d, k, dtype, distribution) in enumerate(shapes):
            problem = Problem(PROBLEM_SEED, index, n, d, k, dtype, "C", False, distribution)
            cases.append(Case(f"{name}/{index}", create_job, (problem,), min_speedup, detail=str(problem)))
        suite = f"weak_cases-{name}"
        targets_met.append(run_comparison(options, suite, __doc__, cases, BASELINES, min_mean_speedup=min_mean_speedup))
    return all(targets_met)
