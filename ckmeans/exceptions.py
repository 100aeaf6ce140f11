"""The warning and error classes. Once scikit-learn is imported, its classes of the same names also catch them."""

from __future__ import annotations

import os
import sys
import warnings
from typing import Any, TypeVar

ExceptionClass = TypeVar("ExceptionClass", bound=type[Exception])
PACKAGE_DIRECTORY = os.path.dirname(__file__) + os.sep


class ConvergenceWarning(UserWarning):
    """A fit reached `max_iter`, or the data has fewer distinct rows than clusters.

    A filter for ``sklearn.exceptions.ConvergenceWarning`` applies to it too.
    """


class NotFittedError(ValueError, AttributeError):
    """A model was used before `fit`. ``except sklearn.exceptions.NotFittedError`` catches it too."""


def __getattr__(name: str) -> Any:
    """Create `SklearnX`, a subclass of both X and scikit-learn's X. As a module attribute, it can be unpickled."""
    if name not in ("SklearnConvergenceWarning", "SklearnNotFittedError"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from sklearn import exceptions  # type: ignore[import-untyped]

    base_name = name.removeprefix("Sklearn")
    subclass = type(base_name, (globals()[base_name], getattr(exceptions, base_name)), {"__qualname__": name})
    return globals().setdefault(name, subclass)


def get_compatible_class(exception_class: ExceptionClass) -> ExceptionClass:
    """Return the class to raise. No handler can name scikit-learn's class before scikit-learn is imported."""
    if "sklearn.exceptions" not in sys.modules:
        return exception_class
    return getattr(sys.modules[__name__], f"Sklearn{exception_class.__name__}")


def warn(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    """Issue a warning that is attributed to the first stack frame outside this package."""
    frame = sys._getframe()
    stacklevel = 1
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE_DIRECTORY):
        frame = frame.f_back
        stacklevel += 1
    if category is ConvergenceWarning:
        category = get_compatible_class(category)
    warnings.warn(message, category, stacklevel=stacklevel)
