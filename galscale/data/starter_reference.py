"""Remakes the starter's summary of its training haloes, without training it again.

python galscale/data/starter_reference.py galscale/data/starter

The boxes are synthetic, and are smaller ones with the settings of `make starter`.
"""

import sys
import tempfile
from pathlib import Path

import galscale
from galscale.engine.passes import Runner
from galscale.engine.store import Store
from galscale.model.folder import REFERENCE, starter_model
from galscale.model.reference import to_bytes
from galscale.pipeline.survey import profile

BOXES = ((4e9, 100), (1e10, 50), (3e10, 130), (1e11, 100), (8e10, 30), (3e11, 64))
"""Each one's resolution and snapshots."""
COUNT = 30_000


def main(folder: Path, scratch: Path) -> None:
    profiles = []
    for seed, (resolution, snapshots) in enumerate(BOXES, 1):
        path = scratch / f"synthetic_{seed}.zarr"
        galscale.synth(path, count=COUNT, seed=seed, resolution=resolution, snapshots=snapshots)
        with Runner() as runner:
            profiles.append(profile(Store.open(path), starter_model(), runner))
    (folder / REFERENCE).write_bytes(to_bytes(profiles))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
