"""The HTML that a notebook shows for a model: its parameters, and its clusters by their most important columns."""

from __future__ import annotations

from html import escape

import numpy as np

from .decoding import encode_numeric_columns
from .describe import format_level, format_percent
from .formatting import format_column_name, format_measurement, truncate_text
from .importance import compute_feature_importances
from .result import FitResult

MAX_CLUSTERS = 20
MAX_COLUMNS = 6
# Notebooks typeset text between dollar signs, except inside elements of these classes.
NO_MATH_CLASSES = "tex2jax_ignore mathjax_ignore"


def format_html(signature: str, result: FitResult | None, status: str) -> str:
    """`status` describes a model without a fit result. All text is escaped here."""
    parts = [f"<p><code>{escape(signature)}</code></p>"]
    if result is not None:
        header, *rows = build_cluster_rows(result)
        body = "".join(format_row("td", row) for row in rows)
        parts.append(f"<table><thead>{format_row('th', header)}</thead><tbody>{body}</tbody></table>")
        status = summarize_fit(result, len(rows), len(header) - 2)
    parts.append(f"<p><small>{escape(status)}</small></p>")
    html = f'<div class="{NO_MATH_CLASSES}">{"".join(parts)}</div>'
    return html.encode(errors="backslashreplace").decode()  # a notebook cannot store surrogates


def format_row(tag: str, fields: list[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(field)}</{tag}>" for field in fields) + "</tr>"


def summarize_fit(result: FitResult, n_shown_clusters: int, n_shown_columns: int) -> str:
    k, schema = len(result.cluster_weights), result.predictor.schema
    sentences = [f"Loss {result.inertia:.6g}."]
    if not result.converged:
        sentences.append("Not converged.")
    if n_shown_clusters < k:
        sentences.append(f"The {n_shown_clusters} largest of {k:,} clusters.")
    sentences.append(f"{n_shown_columns} of {schema.n_columns:,} columns, with their feature importances.")
    return " ".join(sentences)


def build_cluster_rows(result: FitResult) -> list[list[str]]:
    """Return the header, and a row for each of the largest clusters."""
    schema, weights = result.predictor.schema, result.cluster_weights
    clusters = np.sort(np.argsort(-weights, kind="stable")[:MAX_CLUSTERS])
    importances = compute_feature_importances(result)
    positions = np.argsort(-importances, kind="stable")[:MAX_COLUMNS]
    centers = result.centers[clusters]
    numeric = encode_numeric_columns(schema, centers) if isinstance(centers, np.ndarray) else None
    columns = [
        ["cluster", *map(str, clusters.tolist())],
        ["size", *(f"{weight:,.0f}" if weight.is_integer() else f"{weight:.4g}" for weight in weights[clusters])],
    ]
    for position in positions[importances[positions] > 0].tolist():
        if position in schema.categorical:
            fields = format_top_levels(result, schema.categorical.index(position), clusters)
        else:
            values = (
                centers.select_columns([position])[:, 0]
                if numeric is None
                else numeric[:, schema.numeric.index(position)]
            )
            fields = [format_measurement(schema, position, value, np.ptp(values) / 4) for value in values.tolist()]
        columns.append([f"{format_column_name(schema, position)} ({format_percent(importances[position])})", *fields])
    return list(map(list, zip(*columns, strict=True)))


def format_top_levels(result: FitResult, column: int, clusters: np.ndarray) -> list[str]:
    assert result.top_levels is not None
    levels = result.predictor.schema.levels[column]
    codes = result.top_levels.codes[clusters, column, 0]
    proportions = result.top_levels.proportions[clusters, column, 0]
    return [
        f"{truncate_text(format_level(levels, code))} {format_percent(proportion)}" if proportion else ""
        for code, proportion in zip(codes, proportions, strict=True)
    ]
