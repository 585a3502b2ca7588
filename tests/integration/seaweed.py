"""A real S3 server on loopback."""

import os
import subprocess

import obstore
from obstore.exceptions import BaseError
from obstore.store import S3Store

from tests.integration.programs import program
from tests.service.harness import free_port, wait_until

KEYS = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-secret"}


class Seaweed:
    def __init__(self, folder):
        self._folder = folder
        parts = "master", "volume", "filer", "s3"
        self._ports = {
            f"{part}.port{kind}": free_port() for part in parts for kind in ("", ".grpc")
        }
        self.endpoint = f"http://127.0.0.1:{self._ports['s3.port']}"
        self.start()

    def settings(self, prefix):
        """For a replica. All is explicit, so that it does not look for credentials elsewhere."""
        place = {"AWS_ENDPOINT_URL": self.endpoint, "AWS_REGION": "us-east-1"}
        return {"store": f"s3://normtrace/{prefix}", "AWS_ALLOW_HTTP": "true", **place, **KEYS}

    def bucket(self, prefix=None):
        return S3Store(
            "normtrace",
            prefix=prefix,
            endpoint=self.endpoint,
            region="us-east-1",
            access_key_id=KEYS["AWS_ACCESS_KEY_ID"],
            secret_access_key=KEYS["AWS_SECRET_ACCESS_KEY"],
            client_options={"allow_http": True, "timeout": "5s"},
            retry_config={"max_retries": 0},
        )

    def start(self):
        command = [program("weed"), "server", f"-dir={self._folder}", "-s3", "-s3.port.iceberg=0"]
        command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.peers=none"]
        command += ["-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100"]
        command += [f"-{name}={port}" for name, port in self._ports.items()]
        with (self._folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                command, cwd=self._folder, env=os.environ | KEYS, stdout=log, stderr=log
            )
        try:
            wait_until(self._takes_writes, 90)
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _takes_writes(self):
        """In several parts, which need volumes that it will not add for its first 15 seconds."""
        try:
            obstore.put(self.bucket(), "probe", bytes(32 << 20), chunk_size=8 << 20)
        except (BaseError, OSError):
            return False
        return True
