"""Which features are shuffled together (Chittenden & Tojeiro 2023, Table 1 and §6.5)."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from galscale.errors import GalscaleError
from galscale.schema import FEATURES

GroupRequest = str | Sequence[str] | Mapping[str, str | Sequence[str]]

UNSHUFFLED = "unshuffled"

_HOST = ("host_accretion_rate", "host_beta", "log_host_mass", "log_max_host_rate")
_SUBHALO = ("subhalo_accretion_rate", "subhalo_beta", "log_subhalo_mass", "log_max_subhalo_rate")
_OVERDENSITY = ("overdensity_1mpc", "overdensity_3mpc", "overdensity_5mpc")
_WEB = tuple(name for name, feature in FEATURES.items() if feature.group == "web")
# Every history shows when its halo began, so the paper shuffles that time with each of them.
_START = ("start_time",)


@dataclass(frozen=True)
class _Rule:
    title: str
    own: tuple[str, ...]
    """A network that has none of these has no such group."""
    shared: tuple[str, ...] = _START


_TABLE = {
    "2": _Rule("environment", (*_OVERDENSITY, *_WEB, "log_infall_velocity"), (*_START, "a_infall")),
    "3": _Rule("structure", ("circular_velocity", "half_mass_radius")),
    "4": _Rule("neighbours", ("skew_1mpc", "skew_3mpc", "nearest_distance"), (*_START, "a_infall")),
}
_INFALL_SHARED = (*_START, "log_infall_mass_ratio")
_GROUPS = {
    # A central is most of its host: its own history would stand in for the shuffled one.
    "central": {"1": _Rule("halo growth", (*_HOST, *_SUBHALO)), **_TABLE},
    "satellite": {
        "1": _Rule("host growth", _HOST, _INFALL_SHARED),
        "1a": _Rule("subhalo growth", (*_SUBHALO, "a_max"), (*_INFALL_SHARED, "a_infall")),
        **_TABLE,
    },
}
_SUBGROUPS = {
    "central": {"web": _Rule("in 2", _WEB, ()), "overdensity": _Rule("rest of 2", _OVERDENSITY)},
    "satellite": {
        "infall": _Rule("in 1a", ("a_infall", "a_max", "log_infall_mass_ratio"), ()),
        "subhalo": _Rule("rest of 1a", _SUBHALO),
    },
}
_NAMED = [*_GROUPS["satellite"], *(name for each in _SUBGROUPS.values() for name in each)]
_SETS = ("paper", "table")


@dataclass(frozen=True)
class Group:
    name: str
    features: tuple[str, ...]
    title: str = ""

    @property
    def label(self) -> str:
        return f"{self.name} ({self.title})" if self.title else self.name


def _words(text: str | Sequence[str]) -> list[str]:
    joined = text if isinstance(text, str) else " ".join(text)
    return re.findall(r"[^\s,;]+", joined.lower())


def _parse(request: GroupRequest) -> list[tuple[str, list[str] | None]]:
    """Each name, with its features if the request lists them."""
    if isinstance(request, Mapping):
        return [(str(name).strip(), _words(features)) for name, features in request.items()]
    parsed: list[tuple[str, list[str] | None]] = []
    for item in [request] if isinstance(request, str) else map(str, request):
        name, is_own, features = item.partition("=")
        if is_own:
            parsed.append((name.strip(), _words(features)))
        else:
            parsed += [(word, [word] if word in FEATURES else None) for word in _words(item)]
    return parsed


def _from_rules(rules: dict[str, _Rule], inputs: list[str]) -> dict[str, Group]:
    return {
        name: Group(name, tuple(n for n in inputs if n in rule.own + rule.shared), rule.title)
        for name, rule in rules.items()
        if set(rule.own) & set(inputs)
    }


def _named(name: str, kind: str, inputs: list[str]) -> list[Group]:
    table, parts = (_from_rules(rules[kind], inputs) for rules in (_GROUPS, _SUBGROUPS))
    if name == "paper":  # a subgroup that is the whole of its group would only repeat it
        whole = [group.features for group in table.values()]
        return [*table.values(), *(part for part in parts.values() if part.features not in whole)]
    if name == "table":
        return list(table.values())
    return [group for group in (table | parts).values() if group.name == name]


def _check_own(name: str, features: list[str], inputs: list[str]) -> None:
    if not name or not features or name.lower() in (*_NAMED, *_SETS, UNSHUFFLED):
        raise GalscaleError(
            f"--groups has {name}={','.join(features)}; expected a name of your own and some "
            "features, as in sizes=half_mass_radius,circular_velocity."
        )
    if unknown := [feature for feature in features if feature not in inputs]:
        raise GalscaleError(
            f"--groups names {', '.join(unknown)}; expected features that the model takes and "
            f"the haloes have: {', '.join(inputs)}."
        )


def choose_groups(request: GroupRequest, inputs: dict[str, list[str]]) -> dict[str, list[Group]]:
    """The groups of each galaxy type that has any, given the `inputs` of its network."""
    every = [name for name in FEATURES if any(name in names for names in inputs.values())]
    chosen: dict[str, dict[str, Group]] = {kind: {} for kind in inputs}
    for name, features in _parse(request) or [("", None)]:
        if features is None:
            found = {kind: _named(name, kind, names) for kind, names in inputs.items()}
        else:
            _check_own(name, features, every)
            shown = {kind: tuple(n for n in inputs[kind] if n in features) for kind in inputs}
            found = {kind: [Group(name, each)] for kind, each in shown.items() if each}
        if not any(found.values()):
            usable = [n for n in (*_SETS, *_NAMED) if any(_named(n, *e) for e in inputs.items())]
            raise GalscaleError(
                f"--groups names {name!r}, which the model has no features for. Expected "
                f"NAME=FEATURE,FEATURE, or some of {', '.join(usable + every)}."
            )
        for kind, groups in found.items():
            for group in groups:
                if chosen[kind].setdefault(group.name, group) != group:
                    raise GalscaleError(f"--groups has two groups called {name}. Rename one.")
    return {kind: list(groups.values()) for kind, groups in chosen.items() if groups}
