"""The docstrings and the example run as written."""

import doctest
import inspect
import subprocess
import sys

import jax
import numpy as np
import pytest
import torch

import normtrace as nt
from normtrace import jax as ntj
from normtrace import torch as ntt
from tests.test_examples import EXAMPLES, run

pytestmark = pytest.mark.integration
PUBLIC = {
    f"{own.__name__}.{name}": getattr(own, name) for own in (ntt, ntj) for name in own.__all__
}
NAMES = {"np": np, "nt": nt, "torch": torch, "ntt": ntt, "jax": jax, "jnp": jax.numpy, "ntj": ntj}


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_explains_every_parameter_and_its_example_runs(name):
    text = inspect.getdoc(PUBLIC[name])
    for parameter in inspect.signature(PUBLIC[name]).parameters:
        assert f"{parameter}:" in text
    example = doctest.DocTestParser().get_doctest(text, dict(NAMES), name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed


def test_the_library_imports_neither_framework():
    program = """
import sys, normtrace as nt
[getattr(nt, name) for name in nt.__all__]
assert not {"torch", "jax"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_robust_training_prints_the_figures_in_the_docs():
    page = (EXAMPLES.parent / "docs/gradients.md").read_text()
    rows = [line.split()[-2:] for line in run("robust_training").splitlines()[1:]]
    assert len(rows) == 3
    for accuracy, worst in rows:
        assert f"| {accuracy} | {worst} |" in page
