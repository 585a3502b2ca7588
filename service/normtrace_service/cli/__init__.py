"""The `normtrace` command. Nothing heavy is imported until the arguments have been understood."""

import atexit
import gc
import io
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module

from normtrace.errors import NormtraceError
from normtrace_service.cli.arguments import READING_FLAGS, build_parser

_OWN_MODULES = {"tail-risk": "tail_risk", "reweight": "reweight"}
_EXTRAS = {"dask": "dask", "distributed": "dask", "matplotlib": "plot"}
# The readers write `weight_column`, and the solver sense="max".
_LIBRARY_OPTION = re.compile(
    r'`(\w+)`|\b(sense|unreachable)="(\w+)"|\b(sample_size|min_samples)\b=?'
)


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every console's encoding has a λ
    arguments = build_parser().parse_args(argv)
    try:
        if arguments.command == "serve":
            from normtrace_service.server import serve

            serve(arguments.host, arguments.port)
        else:
            if argv is None:
                _tune_for_a_short_life()
            module = _OWN_MODULES.get(arguments.command, "commands")
            import_module(f"normtrace_service.cli.{module}").run(arguments)
            sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        return _fail("out of memory: ask for fewer λ, or give the losses as .npy or Parquet files")
    except ModuleNotFoundError as error:
        package = str(error.name).partition(".")[0]
        if package not in _EXTRAS:
            raise
        command = f'pip install ".[{_EXTRAS[package]}]"'
        return _fail(f"this needs {package}: run {command} in the normtrace checkout")
    except NormtraceError as error:
        return _fail(_LIBRARY_OPTION.sub(_as_flag, str(error)))
    return 0


def _tune_for_a_short_life() -> None:
    """Most of a run goes to importing libraries, and a quarter of that can be saved."""
    # The collector would walk the libraries' objects many times as they load, and again at exit.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    # NumPy and SciPy would each start BLAS threads that spin, and no large matrix needs them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _as_flag(option: re.Match[str]) -> str:
    if option[1]:
        return READING_FLAGS.get(option[1], option[0])
    return f"--{option[2]} {option[3]}" if option[2] else f"--{option[4].replace('_', '-')}"


def _fail(message: str) -> int:
    print("normtrace: error:", *message.splitlines(), file=sys.stderr)
    return 1
