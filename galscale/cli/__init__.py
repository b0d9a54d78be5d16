"""The `galscale` command: argument parsing and printing, and nothing else."""

import logging
import sys
from collections.abc import Sequence

import galscale
from galscale.cli.arguments import build_parser
from galscale.cli.outline import outline
from galscale.errors import GalscaleError

_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    settings = vars(build_parser().parse_args(arguments))
    command = settings.pop("command")
    if quiet := settings.pop("quiet", False):
        settings["progress"] = False
    log, handler = logging.getLogger("galscale"), logging.StreamHandler(sys.stdout)
    log.addHandler(handler)
    log.propagate = False  # TensorFlow gives the root logger a handler of its own
    log.setLevel(logging.WARNING if quiet else logging.INFO)
    try:
        result = getattr(galscale, command)(**settings)
        if command == "info":
            print("\n".join(outline(result)))
        elif isinstance(result, str):
            print(result)
    except (GalscaleError, OSError) as error:
        print(f"galscale {command}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"galscale {command}: interrupted. Run it again to go on.", file=sys.stderr)
        return _INTERRUPTED
    finally:
        log.removeHandler(handler)
        log.propagate = True
    return 0
