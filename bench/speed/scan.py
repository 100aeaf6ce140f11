"""Single-core throughput of the distance scan: `predict` with k so large that the scan dominates."""

from argparse import Namespace

from bench import data
from bench.compare import measure_best_time
from bench.libraries import CKMEANS, Job, get_estimator_factory
from bench.report import Report, format_measurement

N_ROWS = 20_000
N_COLUMNS = 256
N_CLUSTERS = 4096


def create_job(library: str) -> Job:
    X = data.make_blobs(N_ROWS, N_COLUMNS, N_CLUSTERS)
    centers = X[:N_CLUSTERS]
    model = get_estimator_factory(library)(N_CLUSTERS, init=centers, n_threads=1).fit(centers)
    return Job(lambda: model.predict(X))


def run_suite(options: Namespace) -> bool:
    report = Report(options, "scan", f"{__doc__} Best of 3.", [CKMEANS, "10⁹ operations per second"])
    measurement = measure_best_time(CKMEANS, create_job)
    throughput = 2 * N_ROWS * N_COLUMNS * N_CLUSTERS / measurement["seconds"] / 1e9
    fields = [format_measurement(measurement), f"**{throughput:.0f}**"]
    report.add_row(f"{N_ROWS}×{N_COLUMNS}, k={N_CLUSTERS}", fields, measurement=measurement)
    return report.all_targets_met
