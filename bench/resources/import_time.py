"""The time of `import ckmeans` after NumPy is imported."""

import os
import subprocess
import sys
import tempfile
from argparse import Namespace

from bench.report import Report, format_duration

MAX_SECONDS = 0.030
N_RUNS = 15
SCRIPT = "import numpy, time; start = time.perf_counter(); import ckmeans; print(time.perf_counter() - start)"


def run_suite(options: Namespace) -> bool:
    method = f"{__doc__} Best of {N_RUNS} new processes, with cached bytecode as after `pip install`."
    report = Report(options, "import_time", method, ["time", "limit"])
    with tempfile.TemporaryDirectory() as bytecode_directory:
        environment = os.environ | {"PYTHONPYCACHEPREFIX": bytecode_directory, "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-c", SCRIPT]
        seconds = min(float(subprocess.check_output(command, env=environment)) for _ in range(N_RUNS))
    fields = [format_duration(seconds), format_duration(MAX_SECONDS)]
    report.add_row("import ckmeans", fields, seconds <= MAX_SECONDS, seconds=seconds)
    return report.all_targets_met
