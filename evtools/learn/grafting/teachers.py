"""The detectors that can be grafted, whichever library they come from."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

from evtools.learn.harness import Harness
from evtools.learn.weights import content_hash


class Teacher(Harness):
    files: Sequence[Path]
    copy_name: str

    @abstractmethod
    def ends(self, front: str | None, middle: str | None) -> tuple[str, str]:
        """The modules at which the front and the middle end, from what the user called them."""

    @abstractmethod
    def copy_to(self, folder: Path) -> None:
        """Under `copy_name`."""

    @property
    def hash(self) -> str:
        return content_hash(*self.files)[:16]
