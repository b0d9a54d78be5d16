"""`synth` and `paint` at two sizes on a local cluster, beside their dry runs.

python -m benchmarks.scale [SMALL [LARGE [FOLDER]]]    A million haloes need 6 GB of disk.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.speed.rows import files_in, size_of
from benchmarks.speed.timing import CORES, command_line, run

BOX = ["--resolution", 3e10, "--tracer-mass", 3e10, "--seed", 7]
PLAN = re.compile(r"\(([\d,]+)\)\n +Files +([\d,]+).*Core-hours +(\S+)", re.DOTALL)


def measure(arguments, output, count):
    arguments = [*arguments, "--workers", len(CORES), "--quiet"]
    plan = subprocess.check_output(command_line([*arguments, "--dry-run"]), text=True)
    planned = [float(figure.replace(",", "")) for figure in PLAN.search(plan).groups()]
    measured = run(*arguments, every_core=True)
    found = size_of(output), len(files_in(output)), measured.cpu_seconds / 3600
    errors = (f"{each / true - 1:+.1%}" for each, true in zip(planned, found, strict=True))
    print(
        f"| `{arguments[0]}` | {count:,} | {measured.cpu_seconds / count * 1e6:.0f} µs "
        f"| {measured.worker / 1e9:.2f} GB | {measured.driver / 1e9:.2f} GB "
        f"| {' | '.join(errors)} |",
        flush=True,
    )


*sizes, parent = [*sys.argv[1:], *["5e5", "2e6", "build"][len(sys.argv) - 1 :]]
Path(parent).mkdir(exist_ok=True)
print("| Command | Haloes | CPU per halo | Worker | Driver | Dry run: bytes | Files | Time |")
for count in (int(float(size)) for size in sizes):
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        halos, galaxies = Path(folder, "halos"), Path(folder, "galaxies")
        measure(["synth", halos, "--count", count, *BOX], halos, count)
        measure(["paint", halos, galaxies, "--model", "starter"], galaxies, count)
