"""`load` rejects invalid sizes and inconsistent entries with a ValueError, before it allocates memory for them."""

import io
import itertools
import math
import struct
import tracemalloc
import warnings
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ckmeans
from ckmeans import KMeans
from helpers.model_cases import MODEL_CASES
from helpers.saved_models import get_entries, load_entries, read_entries, write_entries

FORMAT_1_DIRECTORY = Path(__file__).parent / "format_1"
FORMAT_1_CASES = sorted(path.name for path in FORMAT_1_DIRECTORY.glob("*.npz"))
MAX_PEAK_BYTES = 1 << 20


@cache
def get_case_entries(case):
    if case in FORMAT_1_CASES:
        return read_entries((FORMAT_1_DIRECTORY / case).read_bytes())
    return get_entries(MODEL_CASES[case][0]())


def remove_entries(entries, *names):
    return {name: value for name, value in entries.items() if name not in names}


def replace_member(name, content, compression=zipfile.ZIP_STORED):
    """Return a saved model in which the member `name` has this content."""
    file = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(write_entries(get_case_entries("mixed")))) as source,
        zipfile.ZipFile(file, "w") as target,
    ):
        for member_name in source.namelist():
            if member_name == name:
                target.writestr(name, content, compression)
            else:
                target.writestr(member_name, source.read(member_name))
    return file.getvalue()


def make_npy_header(shape, dtype="|i1"):
    text = f"{{'descr': {dtype!r}, 'fortran_order': False, 'shape': {shape}}}".encode()
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(text)) + text


def assert_rejected_in_bounded_memory(content, message=""):
    ckmeans.load(FORMAT_1_DIRECTORY / "mixed.npz")  # imports the modules
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=f"is damaged.*{message}"):
            ckmeans.load(io.BytesIO(content))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < MAX_PEAK_BYTES


@pytest.mark.parametrize("compression", [zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_compressed_member_is_not_decompressed(compression):
    size = 4 * MAX_PEAK_BYTES
    content = replace_member("labels.npy", make_npy_header((size,)) + bytes(size), compression)
    assert_rejected_in_bounded_memory(content, "labels.npy is compressed")


@pytest.mark.parametrize("name", ["ckmeans_format.npy", "header.npy", "labels.npy", "profiles.npy"])
@pytest.mark.parametrize(
    "npy_header",
    [
        make_npy_header((10**9,)),
        make_npy_header((10**30,)),
        make_npy_header((2**32, 2**32)),
        make_npy_header((0, 10**30)),
        make_npy_header((10**12, 0)),
        make_npy_header((-1,)),
        make_npy_header((), "|S2000000000"),
        make_npy_header((10**12,), "|S0"),
        make_npy_header((1,), "(1000000000,)i1"),
        make_npy_header("(" + "-" * 9000 + "1,)"),
        b"\x93NUMPY\x02\x00\xff\xff\xff\x7f",
    ],
    ids=lambda npy_header: repr(npy_header[20:80]),
)
def test_declared_shape_is_not_allocated(name, npy_header):
    assert_rejected_in_bounded_memory(replace_member(name, npy_header))


def test_declared_member_size_is_not_allocated():
    content = bytearray(write_entries(get_case_entries("mixed")))
    sizes_offset = content.index(b"PK\x01\x02") + 20  # in the first record of the central directory
    struct.pack_into("<II", content, sizes_offset, 10**9, 10**9)
    assert_rejected_in_bounded_memory(bytes(content), "members declare 1,000,")


@pytest.mark.parametrize("case", [*MODEL_CASES, *FORMAT_1_CASES])
def test_missing_entry_raises(case):
    entries = get_case_entries(case)
    optional_names = {"labels"} if case in FORMAT_1_CASES else set()
    for name in entries.keys() - optional_names - {"ckmeans_format"}:
        with pytest.raises(ValueError, match="is damaged"):
            load_entries(remove_entries(entries, name))


@pytest.mark.parametrize("case", ["mixed", "scaled", "mixed.npz", "scaled.npz"])
def test_missing_scales_raise(case):
    for names in ["shift", "factor"], ["shift", "factor", "used", "constants"]:
        with pytest.raises(ValueError, match="is damaged"):
            load_entries(remove_entries(get_case_entries(case), *names))


def test_unlisted_entry_raises():
    with pytest.raises(ValueError, match="manifest does not list 'factor', 'shift'"):
        load_entries(get_case_entries("mixed_unscaled") | {"shift": np.zeros(2), "factor": np.ones(2)})


def test_pickle_with_a_missing_entry_raises():
    state = MODEL_CASES["mixed"][0]().__getstate__()
    del state["_entries"]["factor"]
    with pytest.raises(ValueError, match="pickled model is damaged: the entry 'factor' is missing"):
        KMeans().__setstate__(state)


@pytest.mark.parametrize("case", ["mixed", "mixed.npz"])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("n_iter", [math.inf, -1, 2.5, "3", True, None]),
        ("seed", [math.inf, math.nan, -1]),
        ("inertia", [math.nan, -1.0, "1.0", 10**400]),
        ("converged", ["no", 1, None]),
        ("p", [10**400, math.inf, 0.5, True]),
        ("metric", ["cosine", None]),
        ("library", ["numpy", []]),
        ("names", ["abcdefg", list(range(7)), ["a"] * 7]),
        ("levels", [[], "text", [[math.inf]], [[[1]]], ["text"], [["a", "a"]]]),
        ("parameters", [[], {"init": "random", "unknown": 1}]),
    ],
)
def test_invalid_header_value_raises(case, name, values):
    for value in values:
        with pytest.raises(ValueError, match="is damaged"):
            load_entries(get_case_entries(case) | {name: value})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("factor", 0),
        ("factor", -1),
        ("points", 1e300),
        ("profiles", 1e300),
        ("points_profiles", -1e300),
        ("sizes", -1),
        ("losses", -1),
        ("leading_shares", 2),
        ("profiled", 0),
        ("profile_of", 1),
    ],
)
def test_array_value_out_of_range_raises(name, value):
    entries = get_case_entries("mixed")
    with pytest.raises(ValueError, match=f"is damaged: {name} "):
        load_entries(entries | {name: np.full_like(entries[name], value)})


def test_invalid_array_shape_or_content_raises():
    entries = get_case_entries("edited")
    for name, value in remove_entries(entries, "labels").items():
        if isinstance(value, np.ndarray):
            invalid_values = np.full(value.shape, np.nan if value.dtype.kind == "f" else -1)
            for replacement in invalid_values, value.reshape(-1)[:-1], np.stack([value, value]):
                with pytest.raises(ValueError, match="is damaged"):
                    load_entries(entries | {name: replacement})


JSON_SCALARS = st.sampled_from([None, True, 0, 1, -1, 2.5, 10**400, math.inf, math.nan, "", "text"])
JSON_VALUES = JSON_SCALARS | st.lists(JSON_SCALARS, max_size=2) | st.dictionaries(st.just("key"), JSON_SCALARS)


def mutate_json(data, value):
    """Replace `value`, or mutate or delete one of its items."""
    if not isinstance(value, list | dict) or not value or data.draw(st.integers(0, 3)) == 0:
        return data.draw(JSON_VALUES)
    mutated = value.copy()
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    if data.draw(st.booleans()):
        del mutated[key]
    else:
        mutated[key] = mutate_json(data, value[key])
    return mutated


def mutate_array(data, array):
    """Change the type, the length of an axis or one element of `array`, or replace it with a JSON value."""
    mutation = data.draw(st.sampled_from(["dtype", "length", "element", "json"]))
    if mutation == "json" or not array.size:
        return data.draw(JSON_VALUES)
    if mutation == "dtype":
        return array.astype(data.draw(st.sampled_from(["?", "i1", ">i8", "u8", "f2", "f8", "c16", "S3", "m8[s]"])))
    if mutation == "length":
        axis = data.draw(st.integers(0, array.ndim - 1))
        length = data.draw(st.sampled_from([0, 1, array.shape[axis] - 1, array.shape[axis] + 1]))
        return array.take(np.arange(length), axis, mode="wrap")
    elements = [0, 1, 2, -1, 2**40] + [1e-320, 1e308, math.inf, math.nan] * (array.dtype.kind == "f")
    mutated = array.copy()
    mutated.flat[data.draw(st.integers(0, array.size - 1))] = np.array(data.draw(st.sampled_from(elements)))
    return mutated


def make_valid_rows(model):
    """Rows that fit the schema of a model, even if a mutation changed its columns or levels."""
    schema = model._get_predictor().schema
    rows = np.ones((5, schema.n_columns), object)
    for position, temporal_type in schema.temporal:
        rows[:, position] = [temporal_type.to_object(1.0) for _ in rows]
    for position, levels in zip(schema.categorical, schema.levels, strict=True):
        rows[:, position] = np.array(list(itertools.islice(itertools.cycle([None, *levels]), 5)), object)
    return rows


@settings(max_examples=8 * settings.default.max_examples)
@given(st.data(), st.sampled_from([*MODEL_CASES, *FORMAT_1_CASES]))
def test_mutated_entries_raise_or_give_a_usable_model(data, case):
    entries = dict(get_case_entries(case))
    names = st.sampled_from(sorted(entries.keys() - {"ckmeans_format"}))
    for name in data.draw(st.lists(names, min_size=1, max_size=2, unique=True)):
        with warnings.catch_warnings(action="ignore"):  # of lossy casts
            entries[name] = (mutate_array if isinstance(entries[name], np.ndarray) else mutate_json)(
                data, entries[name]
            )
    try:
        model = load_entries(entries)
    except ValueError as error:
        assert "is damaged" in str(error)  # noqa: PT017
        return
    model.n_threads = None  # like any parameter, it is validated when it is used
    rows = make_valid_rows(model)
    try:
        distances = model.transform(rows)
    except ValueError as error:  # a mutated scale can be valid, but too extreme for these rows
        assert "out of range" in str(error)  # noqa: PT017
        return
    assert np.isfinite(distances).all()
    assert np.array_equal(distances[np.arange(len(rows)), model.predict(rows)], distances.min(axis=1))
    assert np.array_equal(load_entries(get_entries(model)).transform(rows), distances)
