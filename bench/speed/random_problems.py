"""20 iterations from the same initial centers, on random problems."""

from argparse import ArgumentParser, Namespace

from bench.compare import Case, run_comparison
from bench.libraries import BASELINES, MAX_ELKAN_BOUNDS, Job, create_lloyd_job
from bench.synthetic import Problem, sample_problems

MAX_COST = 1e10  # 1 to 2 s for a baseline
MIN_SPEEDUP = 2


def add_options(parser: ArgumentParser) -> None:
    suites = "random_problems, exponents"
    parser.add_argument("--seed", type=int, default=0, help=f"{suites}: problem seed; `--only SEED/7` selects case 7")
    parser.add_argument("--cases", type=int, default=30, help=f"{suites}: number of problems (default 30)")


def create_job(library: str, problem: Problem) -> Job | None:
    X, weights = problem.generate_data()
    return create_lloyd_job(library, X, problem.k, weights)


def run_suite(options: Namespace) -> bool:
    method = f"{__doc__} intelex does not support weights, and Elkan is skipped where n × k > {MAX_ELKAN_BOUNDS:.0e}."
    problems = sample_problems(options.seed, options.cases, MAX_COST)
    cases = [Case(problem.name, create_job, (problem,), MIN_SPEEDUP, detail=str(problem)) for problem in problems]
    return run_comparison(options, "random_problems", method, cases, BASELINES)
