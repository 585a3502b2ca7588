"""A process's memory, from Linux. `ru_maxrss` would start from its parent's peak."""

import re
from pathlib import Path


def resident(process: int | str, field: str) -> int:
    """In bytes: VmRSS now, or VmHWM at its peak. `process` is an id, or "self"."""
    status = Path(f"/proc/{process}/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s+(\d+) kB", status)[0])
