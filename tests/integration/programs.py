"""The outside programs that these tests drive. One that is missing fails the test."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def program(name):
    found = shutil.which(name, path=PATH)
    assert found, f"{name} is not on PATH; .ci/run shows how to install it"
    return found


def run(name, *arguments, cwd=None, **variables):
    command = [program(name), *map(str, arguments)]
    env = os.environ | {"PATH": PATH} | {key: str(value) for key, value in variables.items()}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, (done.stdout + done.stderr)[-8000:]
    return done.stdout.strip()
