"""The page, the files and the folder that all reports share."""

import json

import numpy as np
import pytest

from galscale import GalscaleError
from galscale.analysis import report_folder, style
from galscale.analysis.report import SYNTHETIC, Report

MARKUP = '<script>alert("x")</script>'


def start(out, seed=0, **keywords):
    return Report("test", MARKUP, out, recipe={"seed": seed}, **{"synthetic": False} | keywords)


def write(out, seed=0, figure=None, **keywords):
    with start(out, seed, **keywords) as report:
        report.metrics["seed"] = seed
        if figure:
            report.figure(figure, style.panels(1)[0], MARKUP)
    return out


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_text_is_escaped_and_the_metrics_are_strict(tmp_path):
    with start(tmp_path, synthetic=True) as report:
        for add in (report.section, report.paragraph, report.notice):
            add(MARKUP)
        report.facts({MARKUP: MARKUP})
        report.table([MARKUP, "b"], [[MARKUP, np.float32(-0.5)], ["none", np.nan]], MARKUP)
        figure, (axes,) = style.panels(1)
        axes.set_title(style.plain(r"$\nonsense$"))
        report.figure("one", figure, MARKUP)
        report.section("Nothing follows")
        report.metrics["values"] = {"a": np.array([1.0, np.inf]), "id": np.int64(2**62 + 1)}
    page = (tmp_path / "report.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page and "http" not in page
    assert "−0.5" in page and "Nothing follows" not in page and SYNTHETIC in page
    assert SYNTHETIC in [text.get_text() for text in figure.texts]
    assert (tmp_path / "figures/one.pdf").read_bytes().startswith(b"%PDF")
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["values"] == {"a": [1, None], "id": 2**62 + 1}
    assert metrics["synthetic"] and metrics["notices"] == [MARKUP]


def test_overwrite_replaces_only_the_earlier_report(tmp_path):
    write(tmp_path, figure="old")
    (tmp_path / "figures/mine.png").write_text("mine")
    assert start(tmp_path).finished
    with pytest.raises(GalscaleError, match="seed was 0 and is now 1"):
        start(tmp_path, 1)
    write(tmp_path, 1, overwrite=True)
    assert [path.name for path in (tmp_path / "figures").iterdir()] == ["mine.png"]
    before = contents(tmp_path)
    with pytest.raises(GalscaleError, match=r"mine\.png"):
        write(tmp_path, 2, "mine", overwrite=True)
    assert contents(tmp_path) == before
    (tmp_path / "report.html").write_text("edited")
    with pytest.raises(GalscaleError, match="not even --overwrite"):
        start(tmp_path, overwrite=True)


@pytest.mark.parametrize("name", ["report.html", "metrics.json", "figures", "zarr.json"])
def test_a_folder_with_other_things_in_the_way_is_refused_at_once(tmp_path, name):
    (tmp_path / name).write_text("mine")
    for out in (tmp_path, tmp_path / name, tmp_path / name / "below"):
        with pytest.raises(GalscaleError):
            start(out, overwrite=True)


def test_a_url_is_not_taken_for_a_folder():
    with pytest.raises(GalscaleError, match="got a URL"):
        start("s3://bucket/report")


def test_a_failure_leaves_no_page_and_the_next_run_goes_on(tmp_path, monkeypatch):
    with pytest.raises(ZeroDivisionError), start(tmp_path / "out") as report:
        report.paragraph(1 / 0)
    assert not (tmp_path / "out").exists()
    write(tmp_path)
    real = report_folder.atomic
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(report_folder, "atomic", lambda p: 1 / 0 if p.suffix == ".html" else real(p))
        write(tmp_path, 1, overwrite=True)
    assert not (tmp_path / "report.html").exists() and not start(tmp_path, 1).finished
    assert (write(tmp_path, 1) / "report.html").exists()
