"""One thread against two, on the large workloads."""

from argparse import Namespace

from bench import data
from bench.compare import measure_best_time
from bench.libraries import CKMEANS, N_ITERATIONS, Job, create_fit_job, create_lloyd_job
from bench.report import Report, format_measurement, is_selected

MIN_SPEEDUP = 1.8
METHOD = f"{__doc__} {N_ITERATIONS} iterations from given centers (lloyd) or after k-means++ (seeded), best of 3."


def create_job(library: str, name: str, variant: str, n_threads: int) -> Job | None:
    X, k = data.load_workload(name)
    if variant == "lloyd":
        return create_lloyd_job(library, X, k, n_threads=n_threads)
    return create_fit_job(library, X, k, init="k-means++", max_iter=N_ITERATIONS, tol=0, n_threads=n_threads)


def run_suite(options: Namespace) -> bool:
    report = Report(options, "thread_scaling", METHOD, ["1 thread", "2 threads", "speedup", "target"])
    for name in data.WORKLOADS:
        if name == "diamonds" or not is_selected(options, name):
            continue
        for variant in ("lloyd", "seeded"):
            serial = measure_best_time(CKMEANS, create_job, name, variant, 1)
            parallel = measure_best_time(CKMEANS, create_job, name, variant, 2)
            speedup = serial["seconds"] / parallel["seconds"]
            fields = [*map(format_measurement, (serial, parallel)), f"**{speedup:.2f}x**", f"{MIN_SPEEDUP}x"]
            report.add_row(f"{name} {variant}", fields, speedup >= MIN_SPEEDUP, serial=serial, parallel=parallel)
    return report.all_targets_met
