import hashlib
import json
import shutil
import struct
from pathlib import Path

import pytest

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


def test_typescript(url, tmp_path):
    folder = shutil.copytree(EXAMPLES, tmp_path / "client")
    run("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder)
    generate = SPEC, "--default-non-nullable=false", "-o", "api.d.ts"
    run("npx", "openapi-typescript", *generate, cwd=folder)
    compile_ = "--strict", "--module", "nodenext", "--target", "es2022", "use_client.mts"
    run("npx", "tsc", *compile_, cwd=folder)
    assert json.loads(run("node", "use_client.mjs", url, "key", cwd=folder)) == EXPECTED


def test_schemathesis(url, tmp_path):
    config = "--config-file", ROOT / "openapi" / "schemathesis.toml"
    key = "--header", "Authorization: Bearer key"
    run("schemathesis", *config, "run", SPEC, "--url", url, "--checks", "all", *key, cwd=tmp_path)
