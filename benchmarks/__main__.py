"""Time every feature, and print the tables of docs/performance.md.

Each row is saved as it is measured. The tables show all that are saved, so a row can be run again.
"""

from benchmarks.speed import timing  # noqa: F401  # isort: skip

import argparse
import json
import logging
import sys
import time
import traceback
from contextlib import redirect_stdout
from dataclasses import asdict
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.speed.features import FEATURES
from benchmarks.speed.inputs import Inputs
from benchmarks.speed.machine import Machine
from benchmarks.speed.rows import SIZES, Row, remove
from benchmarks.speed.table import describe


def parse():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("features", nargs="*", help=f"names or patterns, of: {' '.join(FEATURES)}")
    parser.add_argument("--size", choices=SIZES, help="by default both")
    parser.add_argument("--seed", type=int, default=2027, help="of the inputs")
    parser.add_argument("--folder", type=Path, default="build/bench", help="needs 12 GB")
    parser.add_argument("--show", action="store_true", help="only print what is saved")
    options = parser.parse_args()
    for pattern in options.features:
        if not any(fnmatch(name, pattern) for name in FEATURES):
            parser.error(f"no feature is named {pattern}")
    return options


def measure(inputs, name, size, file):
    """Returns whether it went well. One broken row should not cost the others."""
    start = time.perf_counter()
    file.unlink(missing_ok=True)
    remove(inputs.scratch)
    inputs.scratch.mkdir()
    try:
        with redirect_stdout(sys.stderr):  # some peers print
            row = FEATURES[name](inputs, size)
        if row:
            file.write_text(json.dumps(asdict(row)))
    except Exception:
        traceback.print_exc()
        return False
    finally:
        remove(inputs.scratch)
    print(f"{name}, {size}: {time.perf_counter() - start:.0f} s", file=sys.stderr)
    return True


def main():
    options, failed = parse(), []
    logging.getLogger("galscale").setLevel(logging.ERROR)
    inputs = Inputs(options.folder.absolute(), options.seed)
    (saved := inputs.folder / "rows").mkdir(parents=True, exist_ok=True)
    files = {(name, size): saved / f"{name}.{size}.json" for name in FEATURES for size in SIZES}
    if not options.show:
        (saved / "machine.json").write_text(json.dumps(asdict(Machine.measure(inputs.folder))))
        for (name, size), file in files.items():
            chosen = any(fnmatch(name, pattern) for pattern in options.features or ["*"])
            if chosen and options.size in (None, size) and not measure(inputs, name, size, file):
                failed.append(f"{name} ({size})")
    rows = {key: Row.of(json.loads(f.read_text())) for key, f in files.items() if f.exists()}
    print(describe(Machine(**json.loads((saved / "machine.json").read_text())), rows))
    return f"These failed: {', '.join(failed)}." if failed else None


if __name__ == "__main__":
    sys.exit(main())
