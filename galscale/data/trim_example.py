"""Remakes `example/` from a full GADGET-4 run, keeping only what galscale reads.

python galscale/data/trim_example.py RUN galscale/data/example
"""

import sys
from pathlib import Path

import h5py

KEPT = {
    "TreeTable": "Length StartOffset",
    "TreeTimes": "Time",
    "TreeHalos": "TreeMainProgenitor TreeFirstHaloInFOFgroup SnapNum GroupNr SubhaloNr SubhaloMass "
    "SubhaloHalfmassRad SubhaloPos SubhaloVel SubhaloVmax",
    "Group": "GroupMassType GroupVel",
}
PARAMETERS = (
    "BoxSize Hubble HubbleParam Omega0 OmegaBaryon OmegaLambda "
    "UnitLength_in_cm UnitMass_in_g UnitVelocity_in_cm_per_s"
)


def trim(original: Path, copy: Path) -> None:
    with h5py.File(original) as full, h5py.File(copy, "w") as trimmed:
        trimmed.create_group("Header").attrs.update(full["Header"].attrs)
        if "TreeHalos" in full:
            parameters = {name: full["Parameters"].attrs[name] for name in PARAMETERS.split()}
            trimmed.create_group("Parameters").attrs.update(parameters)
        for path in (f"{group}/{name}" for group, names in KEPT.items() for name in names.split()):
            if path in full:
                packing = {"compression": "gzip", "shuffle": True} if "Halos" in path else {}
                trimmed.create_dataset(path, data=full[path][...], **packing)


if __name__ == "__main__":
    run, example = map(Path, sys.argv[1:])
    example.mkdir(exist_ok=True)
    for file in [run / "trees.hdf5", *run.glob("fof_subhalo_tab_*.hdf5")]:
        trim(file, example / file.name)
