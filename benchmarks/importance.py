"""Whether `importance` finds the one group that synthetic galaxies depend on, and at what cost.

    python benchmarks/importance.py [--method paper] [--haloes N] [--runs N] [--epochs N]

The galaxies follow the last 3 Mpc skew, which is in group 4.
"""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import galscale
from galscale.schema import METHODS

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from planted_galaxies import planted

QUANTITIES = ("stellar_mass", "metallicity", "mean_metallicity_history")


def measure(folder, method, count, runs, epochs):
    """Returns whether group 4 came first for every quantity in both modes."""
    box = galscale.synth(folder / "box.zarr", count=count, seed=7, progress=False)
    if not (halos := folder / "planted.zarr").exists():
        planted(galscale.open(box).load(), "skew_3mpc").to_zarr(halos, consolidated=False)
    model = galscale.train(halos, folder / "model", method=method, epochs=epochs, progress=False)
    found = True
    for mode in ("quick", "retrained"):
        start, settings = time.perf_counter(), {"quick": mode == "quick", "runs": runs}
        out = galscale.importance(halos, folder / mode, model=model, progress=False, **settings)
        groups = json.loads((out / "metrics.json").read_text())["central"]["groups"]
        print(f"\n{mode}, in {time.perf_counter() - start:.0f} s: Ξ of the scatter, and the error")
        print(f"| Group | {' | '.join(QUANTITIES)} |\n|---|---|---|---|")
        for name, group in groups.items():
            print(f"| {name} | {' | '.join(_cell(group[quantity]) for quantity in QUANTITIES)} |")
        for quantity in QUANTITIES:
            scores = {name: groups[name][quantity]["xi_scatter"]["median"] for name in "1234"}
            found &= max(scores, key=scores.get) == "4"
    return found


def _cell(scores):
    xi = scores.get("xi_scatter", {})
    shown = f"{xi['median']:.2f}{'*' * xi.get('above_floor', False)}, " if xi else ""
    return f"{shown}{scores['error']['median']:.3f} dex"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", choices=METHODS, default="generative")
    for name, default in (("haloes", 3000), ("runs", 3), ("epochs", 12)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--folder", type=Path, help="in which to keep the reports")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = asked.folder or Path(temporary)
        if not measure(folder, asked.method, asked.haloes, asked.runs, asked.epochs):
            sys.exit("Group 4 did not come first.")
