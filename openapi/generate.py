"""Writes openapi.json from the application. Run it as `make openapi`."""

import json
from pathlib import Path

from normtrace_service.api.app import routed_app

if __name__ == "__main__":
    text = json.dumps(routed_app().openapi(), indent=2, ensure_ascii=False)
    Path(__file__).with_name("openapi.json").write_text(text + "\n", encoding="utf-8")
