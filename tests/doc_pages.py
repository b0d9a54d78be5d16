"""The README and the manual."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
PATHS = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
PAGES = {path.name: path.read_text() for path in PATHS}
