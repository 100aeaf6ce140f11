"""A suite's Markdown table, printed row by row, and its files in the output directory."""

import json
import os
import platform
import re
from argparse import Namespace
from datetime import UTC, datetime
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

REPORTED_PACKAGES = {
    "ckmeans-vdm",
    "numpy",
    "scipy",
    "scikit-learn",
    "scikit-learn-intelex",
    "faiss-cpu",
    "sparsekmeans",
    "superkmeans",
    "kmodes",
    "dask",
    "dask-ml",
}
MAX_ERROR_LENGTH = 160

# "seconds", "runs" and the job's metrics; or "error", "timeout" or "skipped"; or empty if the case is unsupported
Measurement = dict[str, Any]


class Report:
    """`<suite>.md` holds the last run as printed; `<suite>.json` the latest results of every case ever run."""

    def __init__(self, options: Namespace, suite: str, method: str, columns: list[str]) -> None:
        self.all_targets_met = True
        self.saved_rows = load_saved_rows(options, suite)
        self._path = options.output_directory / suite
        self._metadata = {"method": method, "simd": options.simd, **_get_machine_info()}
        self._lines: list[str] = []
        self._header = [
            f"\n### {suite}" + (f" (--simd {options.simd})" if options.simd else ""),
            f"\n{method}\n",
            _format_row(["case", *columns]),
            _format_row(["---"] + ["--:"] * len(columns)),
        ]
        options.output_directory.mkdir(parents=True, exist_ok=True)

    def add_row(self, case: str, fields: list[str], target_met: bool = True, **results: Any) -> None:
        """Print the formatted `fields` as a table row, and save `results` under `case` in the JSON file."""
        self.all_targets_met &= bool(target_met)
        self._write_line(_format_row([case, *fields[:-1], _mark_if_missed(fields[-1], target_met)]))
        timestamp = datetime.now(UTC).isoformat(timespec="seconds")
        self.saved_rows[case] = {**results, "target_met": target_met, "timestamp": timestamp}
        self._path.with_suffix(".json").write_text(json.dumps({**self._metadata, "rows": self.saved_rows}, indent=1))

    def add_summary(self, text: str, target_met: bool = True) -> None:
        """Print a line below the table."""
        self.all_targets_met &= bool(target_met)
        self._write_line("\n" + _mark_if_missed(text, target_met))

    def _write_line(self, line: str) -> None:
        new_lines = [line] if self._lines else [*self._header, line]
        print(*new_lines, sep="\n", flush=True)
        self._lines += new_lines
        self._path.with_suffix(".md").write_text("\n".join(self._lines) + "\n")


def load_saved_rows(options: Namespace, suite: str) -> dict[str, Any]:
    path = options.output_directory / f"{suite}.json"
    return json.loads(path.read_text())["rows"] if path.exists() else {}


def is_selected(options: Namespace, case: str) -> bool:
    """Return whether --only is absent, or lists `case` or its prefix before the first slash."""
    return not options.only or case in options.only or case.split("/")[0] in options.only


def format_duration(seconds: float) -> str:
    # At three significant digits, 0.9995 of a unit rounds up to 1.
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    if seconds >= 0.9995e-3:
        return f"{seconds * 1e3:.3g} ms"
    return f"{seconds * 1e6:.3g} µs"


def format_error(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"


def format_measurement(measurement: Measurement) -> str:
    """Format the time, with the loss and the iteration count in parentheses."""
    if "skipped" in measurement:
        return "skipped"
    if "timeout" in measurement:
        return f"timeout after {measurement['timeout']:g} s"
    if "seconds" not in measurement:
        return " ".join(measurement.get("error", "–").split())[:MAX_ERROR_LENGTH]
    text = format_duration(measurement["seconds"])
    if measurement["runs"] == 1:
        text += "†"
    metrics = []
    if "loss" in measurement:
        metrics.append(f"{measurement['loss']:.6g}")
    if "iterations" in measurement:
        metrics.append(f"{measurement['iterations']} it")
    return f"{text} ({', '.join(metrics)})" if metrics else text


def _mark_if_missed(text: str, target_met: bool) -> str:
    return text if target_met else f"{text} **MISSED**"


def _format_row(fields: list[str]) -> str:
    return "| " + " | ".join(field.replace("|", "\\|") for field in fields) + " |"


def _get_machine_info() -> dict[str, Any]:
    cpu_match = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": cpu_match[1] if cpu_match else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "versions": {package.name: package.version for package in distributions() if package.name in REPORTED_PACKAGES},
    }
