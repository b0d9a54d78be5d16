"""`synth` and `paint` at two sizes and two worker counts, beside their dry runs.

python -m benchmarks.scale [SMALL [LARGE [FOLDER]]]    Ten million haloes need 60 GB of disk.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.speed.timing import command_line, run

BOX = ["--resolution", 3e10, "--tracer-mass", 3e10, "--seed", 7]


def measure(arguments, output, count, workers):
    arguments = [*arguments, "--workers", workers, "--quiet"]
    plan = subprocess.run(
        command_line([*arguments, "--dry-run"]), capture_output=True, text=True, check=True
    )
    figures = re.search(r"\(([\d,]+)\)\n +Files +([\d,]+)", plan.stdout).groups()
    planned = [int(figure.replace(",", "")) for figure in figures]
    measured = run(*arguments, every_core=True)
    seconds, worker, driver = measured.seconds, measured.worker, measured.driver
    sizes = [file.stat().st_size for file in output.rglob("*") if file.is_file()]
    print(
        f"| {arguments[0]} | {count:,} | {workers} | {seconds:.0f} s "
        f"| {seconds / count * 1e6:.1f} µs | {worker / 1e9:.2f} GB | {driver / 1e9:.2f} GB "
        f"| {planned[0] / sum(sizes) - 1:+.1%} | {planned[1] / len(sizes) - 1:+.1%} |",
        flush=True,
    )


small, large, parent = [*sys.argv[1:], *["1e6", "1e7", "build"][len(sys.argv) - 1 :]]
Path(parent).mkdir(exist_ok=True)
print("| Command | Haloes | Workers | Time | Per halo | Worker | Driver | Dry run: bytes | files |")
with tempfile.TemporaryDirectory(dir=parent) as folder:
    halos, galaxies = Path(folder, "halos"), Path(folder, "galaxies")
    for size, workers in ((small, 1), (small, 2), (large, 2)):
        count = int(float(size))
        measure(["synth", halos, "--count", count, *BOX], halos, count, workers)
        measure(["paint", halos, galaxies, "--model", "starter"], galaxies, count, workers)
        for store in (halos, galaxies):
            shutil.rmtree(store)
