"""The keys of a cluster file, read as users type them."""

from __future__ import annotations

import difflib
import logging
import re
from pathlib import Path
from typing import Any

import yaml

from galscale.errors import GalscaleError

log = logging.getLogger("galscale")

MAX_BYTES = 2**20

_TEXT, _COUNT, _SWITCH = "one line of text", "a whole number above 0", "true or false"
_LINES, _MAPPING = "a list of lines (quote those that hold ': ')", "keys and values"

KINDS = {
    **dict.fromkeys(("jobs", "n_workers", "cores", "processes", "job_cpu"), _COUNT),
    **dict.fromkeys(("allocation", "security", "nanny"), _SWITCH),
    **dict.fromkeys(("queue", "account", "walltime", "memory", "job_mem", "job_name"), _TEXT),
    **dict.fromkeys(("interface", "protocol", "death_timeout", "silence_logs"), _TEXT),
    **dict.fromkeys(("python", "shebang", "worker_command"), _TEXT),
    **dict.fromkeys(("log_directory", "local_directory", "shared_temp_directory"), _TEXT),
    **dict.fromkeys(("job_script_prologue", "worker_extra_args"), _LINES),
    **dict.fromkeys(("job_extra_directives", "job_directives_skip"), _LINES),
    "scheduler_options": _MAPPING,
}

# dask-jobqueue's older names, which many sites' instructions still use, and SLURM's own.
_OTHER_NAMES = {
    "name": "job_name",
    "project": "account",
    "extra": "worker_extra_args",
    "job_extra": "job_extra_directives",
    "env_extra": "job_script_prologue",
    "header_skip": "job_directives_skip",
    "workers": "n_workers",
    "partition": "queue",
    "time": "walltime",
}

_NULL = "tag:yaml.org,2002:null"


def canonical(key: str) -> str:
    key = key.lower().replace("-", "_")
    return _OTHER_NAMES.get(key, key)


def read_keys(path: Path) -> dict[str, Any]:
    """The keys that a file sets. Scalars come from its text, where 12:00:00 is not yet 43200."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise GalscaleError(f"it has {size:,} bytes; expected a few lines of YAML.")
    try:
        with path.open("rb") as stream:
            return _settings(yaml.compose(stream, yaml.SafeLoader))
    except (yaml.YAMLError, RecursionError) as error:
        raise GalscaleError(f"it is not valid YAML: {' '.join(str(error).split())}.") from error


def _settings(root: yaml.Node | None) -> dict[str, Any]:
    nodes = _entries(root, "the file")
    if "jobqueue" in nodes:
        systems = _entries(nodes.pop("jobqueue"), "jobqueue")
        if "slurm" not in systems:
            raise GalscaleError(f"jobqueue has {', '.join(systems) or 'nothing'}; expected slurm.")
        if nodes.pop("distributed", None):
            log.warning("The cluster file's `distributed` section is not read; Dask's own is.")
        nodes = _entries(systems["slurm"], "slurm") | nodes
    for key in nodes:
        if key not in KINDS:
            close = difflib.get_close_matches(key, [*KINDS, *_OTHER_NAMES], 1)
            expected = canonical(close[0]) if close else f"one of {', '.join(sorted(KINDS))}"
            raise GalscaleError(f"the key {key!r} is unknown; expected {expected}.")
    return {key: _value(key, node) for key, node in nodes.items()}


def _entries(node: yaml.Node | None, name: str) -> dict[str, yaml.Node]:
    if not isinstance(node, yaml.MappingNode):
        raise GalscaleError(f"{name} holds no keys; expected lines such as `cores: 8`.")
    entries = {}
    for key, value in node.value:
        if value.tag != _NULL:
            if (found := canonical(str(key.value))) in entries:
                raise GalscaleError(f"line {key.start_mark.line + 1} sets {found} a second time.")
            entries[found] = value
    return entries


def _value(key: str, node: yaml.Node) -> Any:
    kind = KINDS[key]
    if isinstance(node, yaml.ScalarNode):
        text = node.value.strip()
        if kind == _TEXT and re.fullmatch(r"[^\x00-\x1f\x7f]+", text):
            return text
        if kind == _COUNT and re.fullmatch(r"0*[1-9]\d{0,6}", text):
            return int(text)
        if kind == _SWITCH and text.lower() in yaml.SafeLoader.bool_values:
            return yaml.SafeLoader.bool_values[text.lower()]
        if kind == _LINES:
            return text.splitlines()
    elif isinstance(node, yaml.SequenceNode):
        if kind == _LINES and all(isinstance(item, yaml.ScalarNode) for item in node.value):
            return [line for item in node.value for line in item.value.splitlines()]
    elif kind == _MAPPING:
        options = yaml.SafeLoader("").construct_document(node)
        return {str(name).replace("-", "_"): value for name, value in options.items()}
    found = repr(node.value) if isinstance(node, yaml.ScalarNode) else f"a {node.id}"
    raise GalscaleError(f"{key} (line {node.start_mark.line + 1}) is {found}; expected {kind}.")
