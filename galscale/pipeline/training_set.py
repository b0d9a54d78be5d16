"""Whether halo stores may be learnt from together, and what they have in common."""

import logging
from dataclasses import dataclass
from functools import cached_property

from galscale.engine.passes import blocks
from galscale.engine.store import Store
from galscale.errors import GalscaleError
from galscale.model.inputs import Labels
from galscale.pipeline.description import Description, describe_store, feature_labels
from galscale.schema import FEATURES, HISTORIES

log = logging.getLogger("galscale")


@dataclass(frozen=True)
class TrainingSet:
    stores: list[Store]
    boxes: list[Description]

    @classmethod
    def of(cls, stores: list[Store]) -> "TrainingSet":
        if not stores:
            raise GalscaleError("No halo store was given to train on.")
        boxes = [describe_store(store) for store in stores]
        for number, (store, box) in enumerate(zip(stores, boxes, strict=True)):
            if "sfr_history" not in store.shapes:
                raise GalscaleError(
                    f"{store} has no galaxies to train on. Ingest a source that has star "
                    "particles or sfr_history, or make a synthetic box with `galscale synth`."
                )
            if store.digest in (earlier.digest for earlier in stores[:number]):
                raise GalscaleError(f"{store} is given twice. Give each store once.")
            if not box.grid.matches(boxes[0].grid):
                raise GalscaleError(
                    f"{store} has another time grid than {stores[0]}: {box.grid}, against "
                    f"{boxes[0].grid}. Use stores that share one."
                )
        return cls(stores, boxes)

    @property
    def histories(self) -> list[str]:
        return [name for name in HISTORIES if all(name in store.shapes for store in self.stores)]

    @property
    def foreign(self) -> list[str]:
        """The features of `labels` whose definitions are not galscale's."""
        return [name for name in self.features if name in self.boxes[0].foreign_features]

    @property
    def features(self) -> list[str]:
        return [name for names in self.labels.values() for name in names]

    @cached_property
    def labels(self) -> Labels:
        """The features that every store has, under one definition."""
        if len({box.circular_velocity for box in self.boxes}) > 1:
            raise GalscaleError(
                f"{' and '.join(map(str, self.stores))} were ingested with different values of "
                "--circular-velocity. Ingest them with the same."
            )
        each = [feature_labels(store) for store in self.stores]
        shared = {
            cube: [name for name in FEATURES if all(name in stored[cube] for stored in each)]
            for cube in each[0]
        }
        mixed = [
            name
            for names in shared.values()
            for name in names
            if len({name in box.foreign_features for box in self.boxes}) > 1
        ]
        if mixed:
            log.warning("Left out, as the stores define them differently: %s.", ", ".join(mixed))
        return {cube: [n for n in names if n not in mixed] for cube, names in shared.items()}

    def blocks(self, block_size: int) -> list[tuple[int, slice]]:
        """The number of a store, and some of its rows."""
        return [
            (number, rows)
            for number, store in enumerate(self.stores)
            for rows in blocks(len(store), block_size)
        ]
