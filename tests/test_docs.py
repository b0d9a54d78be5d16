import re
from pathlib import Path

import pytest

import galscale
from docs import reference
from galscale.cli.arguments import build_parser
from galscale.schema import FEATURES, VARIABLES, Flag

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


def test_the_generated_reference_is_up_to_date():
    for name, text in reference.pages().items():
        assert PAGES[name] == text, f"docs/{name} is stale: run `make reference`"


def test_the_reference_lists_the_whole_registry():
    assert all(f"| `{name}` |" in PAGES["stores.md"] for name in (*VARIABLES, *FEATURES))
    assert all(f"| {flag.value} | `{flag.name}` |" in PAGES["stores.md"] for flag in Flag)


def test_the_reference_lists_every_option():
    for parser in build_parser()._subparsers._group_actions[0].choices.values():
        options = {option for action in parser._actions[1:] for option in action.option_strings}
        assert options <= set(re.findall(r"--[a-z-]+", PAGES["commands.md"]))
