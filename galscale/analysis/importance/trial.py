"""One run of an experiment: which network, and what it is shown of each galaxy type."""

from dataclasses import astuple, dataclass

from galscale.engine.files import digest

AS_TRAINED, FULL, DENSE, SEMI_RECURRENT = "as trained", "full", "dense", "semi-recurrent"
GENERATIVE = "generative"
"""The networks: the model's own; or, trained afresh, the paper's, its two reduced ones, and the
generative pair."""


@dataclass(frozen=True)
class Shown:
    kind: str
    features: tuple[str, ...]
    shuffled: tuple[str, ...] = ()
    scored: bool = True
    """Otherwise this type is only learnt from."""


@dataclass(frozen=True)
class Trial:
    variant: str
    run: int
    network: str
    types: tuple[Shown, ...]
    """Several, if they share the networks."""

    @property
    def key(self) -> str:
        return digest(astuple(self))

    @property
    def scored(self) -> list[str]:
        return [each.kind for each in self.types if each.scored]
