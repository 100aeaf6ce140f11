"""Detection of text columns that probably result from a parsing mistake."""

import io

import pandas as pd
import pytest

from ckmeans.input import read_table


@pytest.mark.parametrize(
    "values",
    [
        ["1,5", "2,25"],
        ["$3.20", "-$1,200.00", "($4.00)"],
        ["12%", "7 %"],
        ["1 234", "12\u202f000", "1.234,5 €", "1'000"],
        ["181 mm", "3.5kg"],
        ["−1.5", " 2e-3 "],
        ["1", "2", None],
        ["1.5", "2.5", "none"],
        ["007", "12", "NA"],
        [1.5, "2.5"],
        ["0.7", "1.5", "2.5", "<0.5"],
        [*map(str, range(21)), "pending"],
        [*map(str, range(5000)), "pending"],
    ],
)
def test_numeric_text_raises_unless_declared_categorical(values):
    frame = pd.DataFrame({"price": values})
    with pytest.raises(ValueError, match=r"numbers stored as text in column 'price': .*`categorical`"):
        read_table(frame)
    assert len(read_table(frame, ["price"]).schema.levels[0]) == len(values)


def test_numeric_text_error_reports_the_offending_value():
    with pytest.raises(ValueError, match="such as '2,5'"):
        read_table([["1"], ["2,5"]])
    with pytest.raises(ValueError, match="such as 'pending'"):
        read_table([[str(number)] for number in range(5000)] + [["pending"]])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "values",
    [
        ["3", "4", "5", "6", "8", "rotary"],
        ["100", "90", "535i", "Integra", "Legend"],
        ["0", "1", "2", "3+"],
        ["18-24", "25-34", "65+"],
        ["1.2.3", "1.10.0"],
        ["NA", "EU"],
        ["3G", "4G"],
        [1, "one"],
        [f"id{number}" for number in range(2000)],
    ],
)
def test_levels_containing_digits_are_accepted(values):
    assert set(read_table(pd.DataFrame({"c": values})).schema.levels[0]) == set(values)


@pytest.mark.parametrize("values", [["Red", "red"], ["a b", "a\u00a0b"], ["a", "\uff41"]])
def test_near_duplicate_levels_warn_at_the_call_site_and_remain_distinct(values):
    with pytest.warns(UserWarning, match="column 'colour'") as warning_records:
        table = read_table(pd.DataFrame({"colour": [*values, "blue"]}))
    assert all(repr(value) in str(warning_records[0].message) for value in values)
    assert "blue" not in str(warning_records[0].message)
    assert warning_records[0].filename == __file__
    assert len(table.schema.levels[0]) == len(values) + 1


@pytest.mark.parametrize(("separator", "decimal"), [(";", "."), (";", ","), ("\t", "."), ("|", ".")])
def test_csv_parsed_with_the_wrong_separator_raises(separator, decimal):
    text = pd.DataFrame({"size": [1.5, 2.5], "colour": ["red", "blue"]}).to_csv(
        sep=separator, decimal=decimal, index=False
    )
    table = pd.read_csv(io.StringIO(text))
    with pytest.raises(ValueError, match="wrong separator") as exc_info:
        read_table(table)
    assert f"with {separator!r}" in str(exc_info.value)
    assert read_table(table, [0]).schema.categorical == (0,)
