"""The times of the snapshots of SubLink's trees, which hold none themselves."""

import logging
from collections.abc import Sequence

import numpy as np

from galscale.columns import Columns
from galscale.errors import GalscaleError
from galscale.readers.scale_factors import MAX_SNAPSHOTS
from galscale.readers.subfind.sublink_files import Snapshots
from galscale.readers.subfind.tables import ROWS_AT_ONCE, Column, JoinedTable
from galscale.timegrid import PLANCK_2015, SAME_EPOCH, TNG_SCALE_FACTORS, Cosmology

log = logging.getLogger("galscale")

TIMES_NEEDED = "The trees hold no times: get those catalogues, or give --scale-factors."
_PLENTY = 20  # subhaloes at one snapshot, after which no snapshot is empty by chance


def snapshot_times(
    snapshots: Snapshots,
    listed: Sequence[float] | None,
    cosmology: Cosmology,
    trees: JoinedTable,
    sample: Columns,
    end: int,
) -> dict[int, float]:
    """Scale factors by `SnapNum`, up to `end`: the catalogues', and for the rest a list's.

    `listed` is the user's list, and `sample` some rows of the `trees`.
    """
    times, used = snapshots.times(), np.unique(sample["snapshot"])
    if listed is not None:
        if len(listed) <= end:
            raise GalscaleError(
                f"There are {len(listed)} scale factors for trees that reach snapshot {end}. "
                "List one for every snapshot from 0."
            )
        if (number := _first_disagreement(listed, times)) is not None:
            raise GalscaleError(
                f"Snapshot {number} is listed at scale factor {listed[number]:.5f}, and "
                f"{snapshots.files[number]} is at {times[number]:.5f}. List this run's own."
            )
    elif len(times) < len(TNG_SCALE_FACTORS) and _has_tng_times(times, cosmology, sample):
        log.info("Taking IllustrisTNG's times for the snapshots whose catalogues are absent.")
        listed = TNG_SCALE_FACTORS.tolist()
    else:
        snapshots.require(used[used <= end], TIMES_NEEDED)
    times = dict(enumerate(listed or ())) | times
    unseen = [number for number in times if used[0] < number < end and number not in used]
    passed_over = _passed_over(trees, unseen)
    return {n: times[n] for n in sorted(times) if n <= end and n not in passed_over}


def _passed_over(trees: JoinedTable, suspects: list[int]) -> list[int]:
    """Those that SubLink was told to skip. Left in, they would seem to be without neighbours.

    No sample can show that a snapshot has no row, so this reads on until it has met them all.
    """
    counts = np.zeros(MAX_SNAPSHOTS + 1, np.int64)
    for start in range(0, len(trees), ROWS_AT_ONCE):
        if counts[suspects].all():
            return []
        numbers = trees.read({"n": Column("SnapNum", "i4")}, start, start + ROWS_AT_ONCE)["n"]
        counts += np.bincount(numbers.clip(0, MAX_SNAPSHOTS), minlength=len(counts))
    return [n for n in suspects if not counts[n] and counts[:n].max() >= _PLENTY]


def _first_disagreement(listed: Sequence[float], times: dict[int, float]) -> int | None:
    shared = (number for number in times if number < len(listed))
    return next((n for n in shared if abs(listed[n] / times[n] - 1) > SAME_EPOCH), None)


def _has_tng_times(times: dict[int, float], cosmology: Cosmology, sample: Columns) -> bool:
    """Many runs end at z = 0 with snapshot 99, so the last catalogue alone is too little proof."""
    ours, theirs = ((c.hubble, c.omega_matter) for c in (cosmology, PLANCK_2015))
    if (
        sample["snapshot"].max() != len(TNG_SCALE_FACTORS) - 1
        or not np.allclose(ours, theirs, rtol=1e-4)
        or _first_disagreement(TNG_SCALE_FACTORS.tolist(), times) is not None
    ):
        return False
    if not {"velocity", "group_velocity"} <= sample.keys():
        return True
    # A group moves with its main subhalo, and GroupVel carries a factor of the scale factor.
    main = sample["id"] == sample["head"]
    with np.errstate(all="ignore"):
        group, own = (
            np.linalg.norm(sample[v][main], axis=1) for v in ("group_velocity", "velocity")
        )
        errors = np.log(group / own / TNG_SCALE_FACTORS[sample["snapshot"][main]])
    errors = errors[np.isfinite(errors)]
    return len(errors) < 50 or abs(np.median(errors)) < 0.05
