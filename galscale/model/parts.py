"""One galaxy type's part of a model, to and from the contents of its files."""

import io
import json
from collections.abc import Callable
from dataclasses import asdict

import numpy as np

from galscale.columns import Columns
from galscale.model.calibration import CalibratedNetwork
from galscale.model.card import Card
from galscale.model.exported import Exported
from galscale.model.generative.inputs import GrowthEncoder
from galscale.model.generative.sampler import Generator, Sampler
from galscale.model.generative.scheme import Scales
from galscale.model.inputs import Encoder, by_cube
from galscale.model.predictor import NETWORKS, Network, Predictor
from galscale.model.quantile import Transform

Part = Predictor | Generator
Read = Callable[[str], bytes]


def to_files(kind: str, part: Part) -> dict[str, bytes]:
    groups = {cube: asdict(transform) for cube, transform in part.encoder.transforms.items()}
    files = {}
    if isinstance(part, Generator):
        groups["growth"] = {"widths": part.encoder.widths, "log_peak": part.encoder.log_peak}
        groups |= {"weights": part.sampler.weights, "scales": asdict(part.sampler.scales)}
        groups["training"] = {"fingerprints": part.fingerprints}
    else:
        for name, network in part.networks.items():
            groups[name] = asdict(network.targets)
            groups[f"{name}_weights"] = {str(n): w for n, w in enumerate(network.exported.weights)}
            if isinstance(network, CalibratedNetwork):
                groups["calibration"] = network.calibration
        groups["corrections"] = part.corrections
        layers = {name: network.exported.layers for name, network in part.networks.items()}
        files[f"{kind}.json"] = json.dumps(layers).encode()
    arrays = {f"{group}.{n}": a for group, members in groups.items() for n, a in members.items()}
    np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    return files | {f"{kind}.npz": buffer.getvalue()}


def _groups(content: bytes) -> dict[str, Columns]:
    groups: dict[str, Columns] = {}
    with np.load(io.BytesIO(content)) as arrays:
        for name, values in arrays.items():
            group, member = name.split(".", 1)
            groups.setdefault(group, {})[member] = values
    return groups


def _encoder(groups: dict[str, Columns], features: list[str]) -> Encoder:
    labels = by_cube(features)
    return Encoder(labels, {cube: Transform(**groups[cube]) for cube in labels})


def read_predictor(kind: str, card: Card, read: Read) -> Predictor:
    groups, layers = _groups(read(f"{kind}.npz")), json.loads(read(f"{kind}.json"))
    networks = {
        name: Network(
            Exported(layers[name], list(groups[f"{name}_weights"].values())),
            Transform(**groups[name]),
        )
        for name in NETWORKS
    }
    if calibration := groups.get("calibration"):
        plain = networks["history"]
        networks["history"] = CalibratedNetwork(plain.exported, plain.targets, calibration)
    return Predictor(_encoder(groups, card.features[kind]), networks, groups["corrections"])


def read_generator(kind: str, card: Card, read: Read) -> Generator:
    groups = _groups(read(f"{kind}.npz"))
    shared = _encoder(groups, card.all_features)
    return Generator(
        GrowthEncoder(shared.labels, shared.transforms, card.features[kind], **groups["growth"]),
        Sampler(groups["weights"], Scales(**groups["scales"])),
        groups["training"]["fingerprints"],
    )
