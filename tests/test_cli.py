import inspect
import subprocess
import sys

import pytest

import galscale
from galscale.cli import main
from galscale.cli.arguments import build_parser
from galscale.engine.passes import RunOptions
from tests.helpers import MULTIFILE, loaded


def test_help_imports_nothing_heavy():
    code = "import sys, galscale.cli; galscale.cli.build_parser(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "galscale.cli" in modules.split()
    assert not {"numpy", "dask", "xarray"} & set(modules.split())


def test_commands_have_the_options_of_their_functions():
    commands = build_parser()._subparsers._group_actions[0].choices
    for name, parser in commands.items():
        options = {action.dest for action in parser._actions} - {"help", "quiet"}
        keywords = set(inspect.signature(getattr(galscale, name)).parameters)
        if keywords & {"options", "others"}:
            keywords |= set(RunOptions.__annotations__)
        if name == "run":  # it hands the rest on, and its model sets two
            keywords |= set(inspect.signature(galscale.ingest).parameters)
            keywords -= {"others", "halos", "like", "circular_velocity"}
        assert options == keywords - {"options", "progress"}, name


def test_demo_writes_three_things_and_says_that_its_model_is_synthetic(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    for extra in ([], [], ["--overwrite"]):
        assert main(["demo", str(tmp_path), *extra]) == 0
        assert "trained on synthetic data" in capsys.readouterr().out
    names = {"halos.zarr", "galaxies.zarr", "summary.png", "notes.txt"}
    assert {path.name for path in tmp_path.iterdir()} == names
    assert "trained on synthetic data" in loaded(tmp_path / "galaxies.zarr").attrs["comment"]
    assert b"trained on synthetic data" in (tmp_path / "summary.png").read_bytes()


def test_run_passes_its_options_on(tmp_path):
    options = [
        "--model",
        "starter-paper",
        "--min-mass",
        "1e12",
        "--seed",
        "4",
        "--filters",
        "early,late",
    ]
    assert main(["run", str(MULTIFILE), str(tmp_path), *options, "--quiet"]) == 0
    galaxies = loaded(tmp_path / "galaxies.zarr")
    assert galaxies.peak_mass.min() >= 1e12
    assert (galaxies.attrs["seed"], galaxies.attrs["filters"]) == (4, ["early", "late"])


def test_a_figure_of_the_users_is_not_replaced(tmp_path, capsys):
    (tmp_path / "summary.png").write_text("mine")
    assert main(["demo", str(tmp_path), "--overwrite"]) == 1
    assert "not written by galscale" in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run trees out", "required: --model"),
        ("run trees out --model starter", "trees does not exist"),
        ("synth out --count 1.5", "invalid count value"),
        ("synth out --count 0", "0"),
        ("synth /dev/null/out --count 10", "Not a directory"),
    ],
)
def test_a_refusal_is_one_line(arguments, message, tmp_path):
    command = [sys.executable, "-m", "galscale", *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode in (1, 2)
    (line,) = result.stderr.splitlines()
    assert message in line
    assert not any(tmp_path.iterdir())
