"""Small jobs load, compile and start only what they need."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import galscale

SCRIPT = """
import sys
from numba.core.event import install_recorder
import galscale

with install_recorder("numba:compile") as compiled:
    galscale.demo(sys.argv[1], progress=False)
print(galscale.__file__, len(compiled.buffer), *{name.split(".")[0] for name in sys.modules})
"""


@pytest.mark.slow
def test_a_read_only_installation_compiles_once(tmp_path):
    package, cache = tmp_path / "site" / "galscale", tmp_path / "cache"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(galscale.__file__).parent, package, ignore=ignored)
    for module in package.rglob("__init__.py"):  # root ignores permissions, but not a file
        module.with_name("__pycache__").touch()
    variables = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    variables |= {"PYTHONPATH": str(package.parent), "XDG_CACHE_HOME": str(cache)}
    variables["HOME"] = str(cache)  # where there is no XDG

    def demo(name):
        command = [sys.executable, "-c", SCRIPT, name]
        output = subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)
        file, compilations, *modules = output.split()
        assert Path(file).parent.samefile(package)
        written = {file: file.stat().st_mtime_ns for file in cache.rglob("*") if file.is_file()}
        return int(compilations), set(modules), written

    (at_first, _, cached), (later, modules, unchanged) = demo("first"), demo("second")
    assert at_first > 0 and later == 0
    assert any(file.suffix == ".nbc" for file in cached) and unchanged == cached
    assert not modules & {"tensorflow", "keras", "distributed", "xarray", "astropy", "sklearn"}


def test_observing_a_catalogue_needs_no_xarray(synthetic_galaxies, tmp_path):
    store = shutil.copytree(synthetic_galaxies, tmp_path / "galaxies.zarr")
    script = "import sys, galscale; galscale.observe(sys.argv[1], name='a'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script, store], text=True).split()
    assert "numba" in modules and not {"xarray", "dask", "astropy"} & {*modules}
