"""The store of docker/compose.replicas.yaml, started as that file says, but on loopback."""

import json
import os
import subprocess

from obstore.store import S3Store

from tests.integration.programs import ROOT, program, run
from tests.service.harness import answers, free_port, wait_until


def compose_services(file):
    arguments = "--file", ROOT / "docker" / file, "config", "--format=json"
    config = run("docker-compose", *arguments, NORMTRACE_API_KEYS="key", S3_SECRET="test-secret")
    return json.loads(config)["services"]


class Seaweed:
    def __init__(self, folder):
        self._folder = folder
        self._services = compose_services("compose.replicas.yaml")
        self._keys = self._services["store"]["environment"]
        parts = "master", "volume", "filer", "s3"
        self._ports = {
            f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")
        }
        self.endpoint = f"http://127.0.0.1:{self._ports['s3.port']}"
        self.start()
        try:
            self._make_bucket()
        except BaseException:
            self.kill()
            raise

    def settings(self, prefix=""):
        """For a replica. All is explicit, so that it does not look for credentials elsewhere."""
        given = self._services["replica-1"]["environment"]
        store = f"{given['NORMTRACE_STORE']}/{prefix}"
        return given | {"AWS_ENDPOINT_URL": self.endpoint, "NORMTRACE_STORE": store}

    def bucket(self, prefix=None):
        return S3Store(
            "normtrace",
            prefix=prefix,
            endpoint=self.endpoint,
            region="us-east-1",
            access_key_id=self._keys["AWS_ACCESS_KEY_ID"],
            secret_access_key=self._keys["AWS_SECRET_ACCESS_KEY"],
            client_options={"allow_http": True, "timeout": "5s"},
            retry_config={"max_retries": 0},
        )

    def start(self):
        given = self._services["store"]["command"]
        command = [program("weed"), *(word.replace("/data", str(self._folder)) for word in given)]
        command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0"]
        command += [f"-{name}={port}" for name, port in self._ports.items()]
        with (self._folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                command, cwd=self._folder, env=os.environ | self._keys, stdout=log, stderr=log
            )
        try:
            wait_until(lambda: answers(f"{self.endpoint}/status"), 90)
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _make_bucket(self):
        master = f"127.0.0.1:{self._ports['master.port']}.{self._ports['master.port.grpc']}"
        job = self._services["bucket"]
        script = job["command"][0].replace("$$", "$").replace("store:9333", master)
        run(*job["entrypoint"], script, cwd=self._folder, HOME=self._folder)
