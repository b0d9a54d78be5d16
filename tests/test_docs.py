import re
from pathlib import Path

import pytest

import galscale
from galscale.cli.arguments import build_parser
from galscale.schema import COORDINATES, FEATURES, VARIABLES, Flag

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]}


@pytest.mark.parametrize("page", sorted(name for name in PAGES if "```python" in PAGES[name]))
def test_python_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    if page == "README.md":
        galscale.demo("out")
    for example in re.findall(r"```python\n(.*?)```", PAGES[page], re.DOTALL):
        exec(example, {})
    assert any(tmp_path.glob("*/summary.png"))
    assert "nan" not in capsys.readouterr().out


def test_the_reference_lists_the_whole_registry():
    page = PAGES["stores.md"]
    for name in VARIABLES.keys() - COORDINATES.keys():
        assert f"| `{name}` | {', '.join(VARIABLES[name].dims)} | {VARIABLES[name].unit} |" in page
    assert all(f"| `{name}` |" in page for name in FEATURES)
    assert all(f"| {flag.value} | `{flag.name}` |" in page for flag in Flag)


def test_every_option_is_documented():
    manual = "".join(PAGES.values())
    for parser in build_parser()._subparsers._group_actions[0].choices.values():
        options = {option for action in parser._actions[1:] for option in action.option_strings}
        assert {option for option in options if option not in manual} == set()
