"""Public docstrings list every parameter and result, and their examples run."""

import doctest
import inspect
import re

import pytest

import ckmeans
import ckmeans.plot


def collect_public_objects():
    for module in ckmeans, ckmeans.plot:
        for name in module.__all__:
            public_object = getattr(module, name)
            yield pytest.param(public_object, id=f"{module.__name__}.{name}")
            for method, function in inspect.getmembers(public_object, inspect.isroutine):
                if not method.startswith("_") and (getattr(function, "__module__", "") or "").startswith("ckmeans"):
                    yield pytest.param(function, id=f"{name}.{method}")


@pytest.mark.parametrize("public_object", list(collect_public_objects()))
def test_every_parameter_and_result_is_documented(public_object):
    docstring = inspect.getdoc(public_object)
    assert docstring
    if inspect.isclass(public_object) and issubclass(public_object, Exception):
        return
    sections = dict(re.findall(r"(?ms)^(\w+)\n-+\n(.*?)(?=^\w+\n-+\n|\Z)", docstring))
    entries = re.findall(r"(?m)^([*\w, ]+?)(?: : .*)?$", sections.get("Parameters") or sections.get("Attributes", ""))
    documented_names = [name.strip("*") for entry in entries if entry[0] != " " for name in entry.split(", ")]
    signature = inspect.signature(public_object)
    assert documented_names == [name for name in signature.parameters if name != "self"]
    if inspect.isroutine(public_object) and signature.return_annotation not in (None, "None"):
        assert sections.keys() & {"Returns", "Yields"}
    for example in doctest.DocTestFinder(recurse=False).find(public_object, globs={}):
        assert doctest.DocTestRunner().run(example).failed == 0
