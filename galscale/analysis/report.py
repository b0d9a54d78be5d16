"""A report: one self-contained page, its figures as files, and metrics.json.

runner = Runner(**options)
report = Report("phases", "Phases", out, recipe={"halo_files": store.digest, "seed": seed},
                synthetic=True, overwrite=runner.overwrite)  # refuses a bad folder at once
if report.finished:  # the same recipe was run before
    return report.path
if runner.dry_run:
    runner.show(plan)
    return report.path
...  # the work
with report:  # sets the figures' style; writes everything at the end, or nothing on an error
    report.facts({"Store": store.path, "Galaxies": f"{count:,}"})
    report.section("Centrals")
    report.paragraph("Plain text, which is escaped.")
    report.notice("Something that the reader must not miss.")
    report.table(["Stage", "Bias [dex]"], [["predicted", -0.103]], "A caption.")
    figure, (left, right) = style.panels(2)
    report.figure("central_phases", figure, "A caption.")
    report.metrics["central"] = {"bias": np.float32(-0.103)}
return report.path
"""

from __future__ import annotations

import base64
import io
import json
import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from galscale.analysis.report_folder import FIGURES, METRICS, PAGE, ReportFolder
from galscale.analysis.style import styled
from galscale.engine.files import PathLike, as_path
from galscale.errors import refuse_changed
from galscale.plain import as_plain
from galscale.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
SYNTHETIC = "Synthetic data, or a model trained on it: not for science"
_DOTS_PER_INCH = 150
_MARK_INCHES = 0.2

log = logging.getLogger("galscale")


def strict(value: Any) -> Any:
    """`value` in JSON's own types. NaN and infinities become None."""
    return json.loads(json.dumps(as_plain(value)), parse_constant=lambda _: None)


def cell(value: Any) -> str:
    """A value as a table shows it: three figures, a true minus sign, and a dash for no value."""
    value = strict(value)
    if isinstance(value, float):
        return (f"{value:,.0f}" if 1e3 <= abs(value) < 1e6 else f"{value:.3g}").replace("-", "−")
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "–" if value is None else str(value)


class Report:
    """Making one checks the folder `out`, and writes nothing.

    `recipe` is what decides the result: digests of the inputs, under names that end in `_files`,
    and settings. An earlier report with another recipe is refused without `overwrite`.
    `synthetic` marks the page, each figure and the metrics; it may be set until the first figure.
    """

    def __init__(
        self,
        command: str,
        title: str,
        out: PathLike,
        *,
        recipe: Mapping[str, Any],
        synthetic: bool,
        overwrite: bool = False,
    ) -> None:
        self.command, self.title, self.synthetic = command, title, synthetic
        self.path = as_path(out)
        self.metrics: dict[str, Any] = {}
        """Goes into metrics.json. NumPy values and NaN are welcome."""
        self._recipe = strict({"command": command, "galscale_version": __version__, **recipe})
        self._folder = ReportFolder(self.path)
        self.scratch = self._folder.hidden / "scratch"
        """A place for resumable work, which the caller makes and clears."""
        self._items: list[dict[str, Any]] = []
        self._files: dict[str, bytes] = {}
        self._style = ExitStack()
        self._folder.check()
        earlier = None if overwrite else self._folder.finished_recipe()
        self.finished = earlier is not None
        """Whether this very report is there already."""
        if earlier is not None:
            refuse_changed(self.path, earlier, self._recipe)
            log.info("%s is already finished.", self.path / PAGE)

    def __enter__(self) -> Report:
        self._style.enter_context(styled())
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._style.close()
        if failure is None:
            self._write()

    def section(self, title: str) -> None:
        """A heading, which the contents list. One with nothing under it is left out."""
        self._items.append({"kind": "section", "text": title})

    def paragraph(self, text: str) -> None:
        self._items.append({"kind": "paragraph", "text": text})

    def notice(self, text: str) -> None:
        """A boxed paragraph. It is also logged as a warning, and listed in the metrics."""
        log.warning("%s", text)
        self._items.append({"kind": "notice", "text": text})

    def facts(self, facts: Mapping[str, Any]) -> None:
        """Names and values, such as the inputs."""
        self._items.append({"kind": "facts", "rows": [(k, cell(v)) for k, v in facts.items()]})

    def table(
        self, header: Sequence[str], rows: Iterable[Sequence[Any]], caption: str = ""
    ) -> None:
        """Strings are shown as they are, and numbers by `cell`. An empty table is left out."""
        if cells := [[cell(value) for value in row] for row in rows]:
            self._items.append({"kind": "table", "header": header, "rows": cells, "text": caption})

    def figure(self, name: str, figure: Figure, caption: str) -> None:
        """Show a figure from `style.panels`, and save it as figures/`name`.png and .pdf."""
        stem = f"{FIGURES}/{name}"
        if not name.replace("-", "_").isidentifier() or f"{stem}.png" in self._files:
            raise ValueError(f"{name!r} is not a plain, new name for a figure")
        if self.synthetic:
            _mark(figure)
        stamps: dict[str, dict[str, Any]] = {
            "png": {"Software": "galscale"},
            "pdf": {"Creator": "galscale", "CreationDate": None},
        }
        figure.set_dpi(_DOTS_PER_INCH)
        if layout := figure.get_layout_engine():  # once, and not twice for each format
            layout.execute(figure)
            figure.set_layout_engine(None)
        for format, stamp in stamps.items():
            stream = io.BytesIO()
            stamp |= {"Title": f"{name} ({SYNTHETIC})" if self.synthetic else name}
            figure.savefig(stream, format=format, dpi=_DOTS_PER_INCH, metadata=stamp)
            self._files[f"{stem}.{format}"] = stream.getvalue()
        image = base64.b64encode(self._files[f"{stem}.png"]).decode()
        width = round(figure.get_figwidth() * 100)
        self._items.append(
            {"kind": "figure", "text": caption, "file": stem, "image": image, "width": width}
        )

    def _write(self) -> None:
        import jinja2

        following = [item["kind"] for item in self._items[1:]] + ["section"]
        items = [
            item
            for item, after in zip(self._items, following, strict=False)
            if not item["kind"] == after == "section"
        ]
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("galscale.analysis", "."), autoescape=True, trim_blocks=True
        )
        page = templates.get_template("report.html.jinja").render(
            report=self, items=items, version=__version__, synthetic=SYNTHETIC
        )
        metrics = {
            "format_version": FORMAT_VERSION,
            "command": self.command,
            "synthetic": self.synthetic,
            "recipe": self._recipe,
            "notices": [item["text"] for item in items if item["kind"] == "notice"],
            **self.metrics,
        }
        text = json.dumps(strict(metrics), indent=1)
        files = {PAGE: page.encode(errors="replace"), METRICS: f"{text}\n".encode()}
        self._folder.write(self._files | files, self._recipe)
        log.info("The report is %s", self.path / PAGE)


def _mark(figure: Figure) -> None:
    """Say that it is synthetic, in a strip added below the panels."""
    height = figure.get_figheight() + _MARK_INCHES
    figure.set_figheight(height)
    layout: Any = figure.get_layout_engine()
    if layout is not None:
        layout.set(rect=(0, _MARK_INCHES / height, 1, 1 - _MARK_INCHES / height))
    else:
        kept = 1 - _MARK_INCHES / height
        for axes in figure.axes:
            left, bottom, width, tall = axes.get_position(original=True).bounds
            axes.set_position((left, 1 - (1 - bottom) * kept, width, tall * kept))
    figure.text(0.995, 0.04 / height, SYNTHETIC, ha="right", va="bottom", size=8)
