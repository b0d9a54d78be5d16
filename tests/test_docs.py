import ast
import re

import pytest
import yaml

import galscale
from docs import reference
from galscale.analysis.methods.references import REFERENCES
from galscale.cli.arguments import build_parser
from galscale.schema import FEATURES, VARIABLES, Flag
from tests.doc_pages import PAGES, PATHS, ROOT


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


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in PATHS:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (
                page,
                file,
                anchor,
            )


def test_troubleshooting_quotes_real_messages():
    trees = (ast.parse(path.read_text()) for path in ROOT.glob("galscale/**/*.py"))
    texts = [n.value for tree in trees for n in ast.walk(tree) if isinstance(n, ast.Constant)]
    source = "\n".join(map(str, texts))
    symptoms = re.findall(r"^\| (.*?) \|", PAGES["troubleshooting.md"], re.MULTILINE)
    quoted = re.findall(r"`(.*?)`", "\n".join(symptoms))
    assert quoted and [words for words in quoted if words not in source] == []


def test_the_citation_file_has_this_version_and_the_references_of_methods():
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text())
    assert citation["version"] == galscale.__version__
    known = {(each.title, each.year, each.volume, each.page) for each in REFERENCES.values()}
    for each in citation["references"]:
        assert (
            tuple(str(each.get(key, "")) for key in ("title", "year", "volume", "start")) in known
        )
