"""What a recipe says of an input that the user keeps."""

from pathlib import Path

from galscale.engine.files import checksum, digest


def fingerprint(path: Path) -> str:
    """Of the contents of a file, or of all the files below a folder. A copy has the same."""
    files = filter(Path.is_file, sorted(path.rglob("*")) if path.is_dir() else [path])
    return digest({str(file.relative_to(path)): checksum(file) for file in files})
