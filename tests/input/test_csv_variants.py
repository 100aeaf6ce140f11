"""The same CSV file, saved or typed in another way, gives the same result."""

import io
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ckmeans import KMeans
from ckmeans.input import read_table
from helpers.assertions import assert_same_bits, assert_same_fit
from helpers.dask_data import concat_partitions

TEXT = "size,town,day\n1.5,Orléans,2024-01-05\n,Orléans,2024-01-06\n2.5,Orléans,\n8,Ulm,2024-03-20\n9,Ulm,2024-03-25\n"
FRAME = pd.read_csv(io.StringIO(TEXT), parse_dates=["day"])
VARIANTS = {
    "original": TEXT,
    "NA": TEXT.replace("\n,", "\nNA,").replace(",\n", ",NA\n"),
    "spreadsheet error": TEXT.replace("\n,", "\n#DIV/0!,"),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in TEXT.splitlines()),
    "spaces": " " + TEXT.replace(",", ", ").replace("\n", "\n ").rstrip(" "),
    "header case": TEXT.replace("size,town", "SIZE,Town"),
    "decomposed accent": TEXT.replace("é", unicodedata.normalize("NFD", "é"), 1),
}


@pytest.mark.filterwarnings("ignore:The text of column")
@pytest.mark.parametrize("read_csv", [pd.read_csv, pl.read_csv])
@pytest.mark.parametrize("name", VARIANTS)
def test_variant_gives_the_same_fit_and_distances(read_csv, name):
    frame = read_csv(io.BytesIO(VARIANTS[name].encode()))
    expected = KMeans(2).fit(FRAME)
    assert_same_fit(KMeans(2).fit(frame), expected)
    assert_same_bits(expected.transform(frame), expected.transform(FRAME))


def test_nan_marker_is_reported_also_from_a_partition():
    partitions = [pd.DataFrame({"x": values}) for values in (["1", "2"], ["?"], ["9", "?"], [10])]
    with pytest.warns(UserWarning, match=r"column 'x' is read as numbers, and '\?' as a missing value"):
        model = KMeans(2).fit(concat_partitions(partitions))
    assert_same_fit(model, KMeans(2).fit({"x": [1, 2, None, 9, None, 10]}))


@pytest.mark.parametrize("values", [[*map(str, range(12)), "some"], [*map(str, range(99)), "136A", "c118"]])
def test_few_numbers_among_words_and_codes_are_levels(values):
    with pytest.warns(UserWarning, match=f"treated as levels, because it also contains .*{values[-1]}"):
        assert set(read_table({"c": values}).schema.levels[0]) == set(values)


def test_names_that_differ_in_case_match_only_if_unique():
    model = KMeans(2).fit(pd.DataFrame(np.eye(2), columns=["ab", "c"]))
    assert_same_bits(model.transform({"AB": 5, "ab": 1, "c": 2}), model.transform([[1, 2]]))
    with pytest.raises(ValueError, match="now missing:\n- ab"):
        model.predict({"AB": 5, "Ab": 1, "c": 2})
