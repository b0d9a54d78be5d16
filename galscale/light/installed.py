"""Data files of other packages, found without the seconds that importing them costs."""

from importlib.util import find_spec
from pathlib import Path

from galscale.errors import GalscaleError


def data_path(package: str, distribution: str, relative_path: str) -> Path:
    """A file or folder inside `package`, which pip installs under the name `distribution`."""
    spec = find_spec(package)
    path = Path(spec.origin).parent / relative_path if spec and spec.origin else None
    if path is None or not path.exists():
        raise GalscaleError(
            f"{package}/{relative_path} was not found; expected it to be installed with "
            f"{distribution}. Run `pip install --force-reinstall {distribution}`."
        )
    return path
