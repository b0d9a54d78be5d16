"""info, dry runs, and stores behind URLs."""

import asyncio
import re
import threading

import fsspec
import pytest
from aiohttp import web

import galscale
from galscale import GalscaleError
from galscale.cli import main
from galscale.workflow import EXAMPLE
from tests.helpers import assert_same, loaded, saved


def test_info_describes_a_catalogue_a_selection_and_a_model(synthetic_galaxies, tmp_path, capsys):
    galaxies = loaded(synthetic_galaxies)
    for store, rows in (
        (synthetic_galaxies, galaxies),
        (saved(galaxies.isel(halo=slice(700)), tmp_path / "part"), galaxies.isel(halo=slice(700))),
    ):
        found = galscale.info(store)
        assert (found["kind"], found["haloes"]) == ("galaxies", rows.sizes["halo"])
        assert found["flags"]["clipped_input"] == (rows.flags & 16 > 0).sum() > 0
        assert found["variables"]["magnitude"] == f"(halo: {found['haloes']}, band: 5) mag"
        galscale.verify(store)
    assert main(["info", str(synthetic_galaxies)]) == main(["info", "starter"]) == 0
    printed = capsys.readouterr().out
    assert f"model_digest: {galscale.load_model('starter').digest}" in printed
    assert "\ntrained_on_synthetic_data: True" in printed
    assert main(["verify", "starter"]) == 0
    assert main(["verify", str(tmp_path)]) == main(["info", str(tmp_path / "none")]) == 1


@pytest.mark.parametrize("command", ["synth", "paint"])
def test_a_dry_run_writes_nothing_and_foretells_bytes_and_files(
    command, synthetic_halos, tmp_path, capsys, serial
):
    arguments = {
        "synth": [tmp_path / "out", "--count", 3000],
        "paint": [synthetic_halos, tmp_path / "out", "--model", "starter", "--min-mass", 7e10],
    }[command]
    arguments = [command, *map(str, arguments), "--block-size", "500"]
    assert main([*arguments, "--dry-run"]) == 0
    assert not any(tmp_path.iterdir())
    size, files = re.search(r"\(([\d,]+)\)\n +Files +([\d,]+)", capsys.readouterr().out).groups()
    assert main(arguments) == 0
    sizes = [file.stat().st_size for file in tmp_path.rglob("*") if file.is_file()]
    assert int(size.replace(",", "")) == pytest.approx(sum(sizes), rel=0.1)
    assert int(files.replace(",", "")) == pytest.approx(len(sizes), rel=0.1)


def test_a_dry_run_of_run_writes_nothing(tmp_path, capsys):
    galscale.run(EXAMPLE, tmp_path / "out", model="starter", dry_run=True)
    assert "Core-hours" in capsys.readouterr().out
    assert not any(tmp_path.iterdir())


@pytest.fixture
def served(synthetic_halos):
    """The URL of the halo store, on a web server on loopback that lists no folders."""
    application, loop = web.Application(), asyncio.new_event_loop()
    application.router.add_static("/", synthetic_halos.parent)
    runner = web.AppRunner(application)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}/{synthetic_halos.name}"
    asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def test_a_store_is_read_over_http(served, synthetic_halos, synthetic_galaxies, tmp_path):
    painted = galscale.paint(served, tmp_path / "g", model="starter")
    assert_same(loaded(synthetic_galaxies), loaded(painted))
    assert_same(loaded(synthetic_halos), loaded(served))
    assert galscale.info(served)["haloes"] == 3000
    galscale.verify(served)
    with pytest.raises(GalscaleError, match="does not exist"):
        galscale.open(served + "2")


def test_a_missing_chunk_behind_a_url_is_noticed(synthetic_galaxies):
    memory = fsspec.filesystem("memory")
    memory.put(str(synthetic_galaxies), "/box/g.zarr", recursive=True)
    assert_same(loaded(synthetic_galaxies), loaded("memory://box/g.zarr"))
    memory.rm("/box/g.zarr/age/c.0")
    with pytest.raises(GalscaleError, match=r"age/c\.0 is missing"):
        galscale.open("memory://box/g.zarr")
    memory.rm("/box", recursive=True)


def test_urls_that_cannot_be_used_are_refused(synthetic_halos):
    with pytest.raises(GalscaleError, match="Only stores that are read"):
        galscale.paint(synthetic_halos, "memory://g.zarr", model="starter")
    with pytest.raises(GalscaleError, match="cannot be opened"):
        galscale.open("nosuchscheme://g.zarr")
    with pytest.raises(GalscaleError, match="password") as refusal:
        galscale.open("memory://me:secret@box/g.zarr")
    assert "secret" not in str(refusal.value)
