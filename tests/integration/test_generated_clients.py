import hashlib
import json
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import normtrace as nt
from tests.integration.programs import ROOT, run

pytestmark = pytest.mark.integration

SPEC = ROOT / "openapi" / "openapi.json"
EXAMPLES = Path(__file__).parent / "generated"
EXPECTED = {
    "id": hashlib.sha256(struct.pack("<3d", 0, 1, 3)).hexdigest(),
    "n": pytest.approx(-0.749600071899923, abs=1e-14),
    "code": "dataset_not_found",
}


@pytest.fixture
def url(start_server):
    return start_server(api_keys="key").url


def test_python(url, tmp_path):
    api = tmp_path / "api"
    generate = "generate", "--path", SPEC, "--output-path", api, "--fail-on-warning"
    run("openapi-python-client", *generate)
    assert (
        json.loads(run("python", EXAMPLES / "use_client.py", url, "key", PYTHONPATH=api))
        == EXPECTED
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The TypeScript programs, compiled. The evaluator is the one that the manual prints."""
    folder = shutil.copytree(EXAMPLES, tmp_path_factory.mktemp("typescript") / "client")
    manual = (ROOT / "docs" / "curves.md").read_text(encoding="utf-8")
    (evaluator,) = re.findall(r"```ts\n(.*?)```", manual, re.DOTALL)
    (folder / "evaluate.mts").write_text(evaluator, encoding="utf-8")
    run("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder)
    generate = SPEC, "--default-non-nullable=false", "-o", "api.d.ts"
    run("npx", "openapi-typescript", *generate, cwd=folder)
    compile_ = "--strict", "--module", "nodenext", "--target", "es2022"
    run("npx", "tsc", *compile_, "use_client.mts", "use_export.mts", cwd=folder)
    return folder


def test_typescript(url, folder):
    assert json.loads(run("node", "use_client.mjs", url, "key", cwd=folder)) == EXPECTED


@pytest.mark.parametrize(("divergence", "tolerance"), [("hellinger", 1e-9), ("chi_squared", 1e-3)])
def test_typescript_evaluates_an_export(url, folder, divergence, tolerance):
    losses, lams = np.random.default_rng(0).lognormal(size=200), np.geomspace(0.01, 100, 501)
    question = {"losses": losses.tolist(), "divergence": divergence, "lambdas": lams.tolist()}
    seen = json.loads(run("node", "use_export.mjs", url, "key", json.dumps(question), cwd=folder))
    exact = nt.solve(losses, divergence, lams)
    for name in ("normalization", "risk", "distance", "ess_fraction"):
        values, errors = np.array(seen[name]).T
        assert np.all(np.abs(values - getattr(exact, name)) <= errors)
        np.testing.assert_allclose(values, getattr(exact, name), rtol=tolerance)


def test_schemathesis(url, tmp_path):
    config = "--config-file", ROOT / "openapi" / "schemathesis.toml"
    key = "--header", "Authorization: Bearer key"
    run("schemathesis", *config, "run", SPEC, "--url", url, "--checks", "all", *key, cwd=tmp_path)
