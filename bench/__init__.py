"""Benchmarks of ckmeans against baseline libraries. Run `python -m bench --help`.

Each module in speed/, quality/ and resources/ is a suite, selected by its file name, which must be unique across the
three. A suite has a one-line docstring and `run_suite(options) -> bool`, which returns whether its targets are met. It
may define `add_options(parser)`. Use speed/transform.py as the template for a comparison with baselines, and
resources/row_scaling.py for any other table. Import a library inside the function that runs in its process, never at
module level.
"""
