"""The interface of a source that lives in files."""

from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar

from galscale.readers.options import ReadOptions
from galscale.source import Source


class Reader(Source):
    """Its constructor checks all that it cheaply can, so that mistakes show before work starts."""

    layout: ClassVar[str]
    """The files that it expects, for error messages."""

    accepts: ClassVar[tuple[str, ...]] = ()
    """The fields of `ReadOptions` that it uses. Any other is refused."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.options = path, options

    @classmethod
    @abstractmethod
    def recognises(cls, path: Path) -> bool: ...

    @abstractmethod
    def files(self) -> list[Path]:
        """The files and folders that it reads, so that a change to them is noticed."""

    def identity(self) -> dict[str, Any]:
        # Files count through `files`, wherever they are moved.
        given = {n: v for n, v in self.options.given().items() if not isinstance(v, Path)}
        return {"format": self.info.format} | given
