"""The public surface: it is pinned, all of it is explained, and the examples run."""

import doctest
import importlib
import inspect
import pkgutil
from importlib.metadata import version

import numpy as np
import pytest

import normtrace as nt

MODULES = ["normtrace", "normtrace.rademacher", "normtrace.readers"]
SOLVER_ONLY = {
    "Generator": {"at_one", "describe_pivots", "integrate", "log_peaks", "points", "terms"},
    "Divergence": {"add", "integrate", "terms"},
    "Exploration": {"problem"},
    "Losses": {"accepted", "sketch", "true_logs", "without_samples"},
}


def public_objects():
    from normtrace.plotting import plot
    from normtrace.readers.parts import read_parts

    found = {"plot": plot, "read_parts": read_parts}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            item = getattr(module, name)
            if inspect.isfunction(item) or (
                inspect.isclass(item) and not issubclass(item, Exception)
            ):
                found[name] = item
    for owner, item in list(found.items()):
        for name in vars(item) if inspect.isclass(item) else ():
            is_public = name[0] != "_" and name not in SOLVER_ONLY.get(owner, ())
            if is_public and inspect.isroutine(member := getattr(item, name)) and callable(member):
                found[f"{owner}.{name}"] = member
    return found


PUBLIC = public_objects()


def test_only_what_the_docs_name_is_a_public_module():
    names = {module.name for module in pkgutil.iter_modules(nt.__path__) if module.name[0] != "_"}
    assert names <= {"errors", "figure", "jax", "plotting", "rademacher", "readers", "torch"}


def test_the_public_names():
    errors = {name for name in nt.__all__ if name.endswith("Error")}
    assert all(issubclass(getattr(nt, name), nt.NormtraceError) for name in errors)
    assert set(nt.__all__) - errors == {
        *("Losses", "Summary", "read", "explore", "Exploration"),
        *("trace", "Curve", "default_span", "Diagnostics"),
        *("load_curve", "ExportedCurve", "ExportedFields"),
        *("solve", "posterior", "calibrate", "dual_objective", "Solution", "FIELDS"),
        *("risk_bounds", "RiskBounds", "reweight", "Reweighting", "MetTarget"),
        *("tail_risk", "TailRisk", "tail_contributions", "TailContributions"),
        *("Alpha", "Divergence", "Generator", "divergence", "DIVERGENCES"),
        *("rademacher", "checkpoint", "warm_up"),
    }


def test_the_version_is_the_installed_one():
    assert nt.__version__ == version("normtrace")


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_explains_every_parameter(name):
    item = PUBLIC[name]
    text = inspect.getdoc(item)
    if inspect.isclass(item) and "Args:" not in text:  # a result, which callers do not make
        return
    signature = inspect.signature(item)
    for parameter in signature.parameters.keys() - {"self"}:
        assert f"{parameter}:" in text, parameter
    assert "Returns:" in text or inspect.isclass(item) or signature.return_annotation == "None"
    assert "numpy._typing" not in str(signature)


@pytest.mark.parametrize("name", PUBLIC)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(PUBLIC[name])
    example = doctest.DocTestParser().get_doctest(text, {"np": np, "nt": nt}, name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert attempted
    assert not failed
