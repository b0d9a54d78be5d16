"""The docs' shell examples are all parsed, and run in order on stand-ins for a user's files."""

import re
import shlex
import shutil
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest

import galscale
from galscale.cli import main
from galscale.cli.arguments import build_parser
from galscale.workflow import EXAMPLE
from tests import consistent_trees_files, ct23_layout, lhalotree_files, sublink_runs
from tests.doc_pages import PAGES, ROOT
from tests.helpers import loaded
from tests.light_helpers import histories

# These need the internet, FSPS, or a public run whose preset no small box can match.
ONLY_PARSED = re.compile(r"download |\bfsps\b|kroupa.npz|mini-millennium|-Dark|allocation")
# These train networks, or need SLURM. A dry run still checks their inputs and settings.
ONLY_DRY_RUN = re.compile(r"^(train|importance|ablate) |--cluster")
WRITTEN = {"ingest": "halos", "synth": "halos", "paint": "galaxies"}


def commands(page):
    """The arguments of each call of galscale."""
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGES[page], re.DOTALL)).replace("\\\n", " ")
    script = re.sub(
        r"sbatch \S+/allocation.sbatch (.*)", r"galscale \1 --cluster allocation", script
    )
    lines = re.findall(r"^galscale (.*)", script, re.MULTILINE)
    return [shlex.split(re.sub(r" > \S+\.\w+", "", line), comments=True) for line in lines]


WITH_COMMANDS = sorted(page for page in PAGES if commands(page))


def test_every_example_parses():
    parser = build_parser()
    parsed = [parser.parse_args(words) for page in WITH_COMMANDS for words in commands(page)]
    assert len(parsed) == sum(
        len(re.findall(r"^(galscale|sbatch) ", block, re.MULTILINE))
        for text in PAGES.values()
        for block in text.split("```")[1::2]
    ), "an example is in a block that is not marked sh"


def write_tng(folder, trees=None):
    """The example box in TNG's layout, with synthetic stars and distances to the cosmic web."""
    run = sublink_runs.sample_run(EXAMPLE).add_baryons()
    run.write_trees(trees or folder / sublink_runs.TREES)
    run.write_catalogue(folder / "output", run.last)
    run.write_snapshot(folder / "output", chunks=2)
    distance = np.linalg.norm(run.rows["SubhaloPos"][run.at(run.last)], axis=1)
    names = ("d_node", "d_minima", "d_saddle_1", "d_saddle_2", "d_skel")
    web = dict.fromkeys(names, distance) | {"subhalo_ID": np.arange(len(distance))}
    sublink_runs.write(folder / "disperse_099.hdf5", web)


def write_source(path, fixture):
    match path.parts[0]:
        case "TREES" | "YOUR_TREES":
            path.symlink_to(EXAMPLE)
        case "RUN" | "TNG100-1" | "TNG100-2" | "TNG300-1":
            write_tng(path)
        case "SubLink":
            write_tng(Path("Sims", path.name), trees=path)
        case "downloads":
            path.symlink_to(fixture("reference_data") / "tng/api_TNG100-1")
        case "rockstar":
            path.symlink_to(consistent_trees_files.SAMPLE.parent)
        case "uchuu":
            consistent_trees_files.write_hdf5(path.parent, consistent_trees_files.sample_trees())
        case "mybox":
            lhalotree_files.write_binary(path, lhalotree_files.example_trees())
        case "ct23":
            halos = ct23_layout.as_two_runs(loaded(fixture("synthetic_halos")))
            ct23_layout.write_authors_files(halos, path)
        case _:
            pytest.fail(f"There is no stand-in for the source {path}: add one here.")


def provide(argument, path, fixture):
    """Make an input that no earlier example on the page has made."""
    if argument == "source":
        write_source(path, fixture)
    elif argument in ("model", "like"):
        shutil.copytree(EXAMPLE.with_name("starter"), path)
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file.update(histories(5))
    elif argument in ("galaxies", "store", "statistics_from"):
        shutil.copytree(fixture("synthetic_galaxies"), path)
    elif path.name == "halos.zarr":  # those of the catalogue
        shutil.copytree(fixture("synthetic_halos"), path)
    else:
        galscale.synth(path, count=1000, seed=zlib.crc32(bytes(path)))


def inputs(words):
    given = vars(build_parser().parse_args(words))
    names = {"source", "model", "like", "galaxies", "store", "statistics_from"}
    names |= {"halos", "high", "low", "match", "reference"}
    for name in sorted(names & given.keys() - {WRITTEN.get(words[0])}):
        yield from ((name, Path(each)) for each in np.ravel(given[name]) if each != "starter")


@pytest.mark.slow
@pytest.mark.usefixtures("serial")
@pytest.mark.parametrize("page", WITH_COMMANDS)
def test_examples_run(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "deploy/slurm.yaml", tmp_path)
    np.savetxt("my_filter.dat", [[5000, 0], [5500, 1], [6000, 0]])
    for words in commands(page):
        if ONLY_PARSED.search(line := " ".join(words)):
            continue
        for argument, path in inputs(words):
            if not path.exists():
                path.parent.mkdir(exist_ok=True)
                provide(argument, path, request.getfixturevalue)
        if words[0] == "methods" and "--name" in words:
            galscale.observe(words[1], name=words[words.index("--name") + 1])
        # A page may train its model twice, and the first time left a stand-in in the way.
        extra = ["--dry-run", "--overwrite"] if ONLY_DRY_RUN.search(line) else []
        assert main(words + extra) == 0, line
