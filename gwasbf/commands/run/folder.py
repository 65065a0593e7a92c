"""The study's folder: new or empty at first, and marked until the study is whole."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from gwasbf.core.errors import GwasbfError, UsageError, writing
from gwasbf.results.writer import TRAIT_FIELD

MARKER, SCRIPT, NOTES, PAGE = "INCOMPLETE", "commands.sh", "choices.txt", "report.html"
_MARKER_TEXT = f"This study is still running, or it stopped. {SCRIPT} has all its steps.\n"


class StudyFolder:
    def __init__(self, out: str) -> None:
        if out in ("", "-") or TRAIT_FIELD in out:
            raise UsageError("give the study a new folder, with --out FOLDER")
        # With a dash first, its files would look like options.
        self.name = f"./{out}" if out.startswith("-") else out
        self._path = Path(out)
        parent = self._path.parent
        if not parent.is_dir():
            raise GwasbfError(f"{out}: the folder {parent} does not exist; make it")
        self._refuse_contents()
        if not os.access(out if self._path.is_dir() else parent, os.W_OK):
            raise GwasbfError(f"{out} cannot be written; give --out a folder of your own")

    def _refuse_contents(self) -> None:
        if os.path.lexists(self._path) and not self._path.is_dir():
            raise GwasbfError(f"{self.name} is a file; give --out a new or empty folder")
        if self._path.is_dir() and (names := os.listdir(self._path)):
            what = "holds an unfinished study" if MARKER in names else "is not empty"
            raise GwasbfError(f"{self.name} {what}; give --out a new folder, or remove this one")

    def file(self, name: str) -> str:
        return os.path.join(self.name, name)

    def write(self, name: str, text: str) -> None:
        with writing(self.file(name)):
            Path(self.file(name)).write_bytes(text.encode(errors="surrogateescape"))

    @contextlib.contextmanager
    def tentatively(self, names: Sequence[str]) -> Iterator[None]:
        """Begin, for files that the choices depend on. After an error, all is as it was."""
        is_new = not self._path.is_dir()
        self.begin()
        try:
            yield
        except BaseException:
            for name in (*names, MARKER):
                Path(self.file(name)).unlink(missing_ok=True)
            if is_new:
                with contextlib.suppress(OSError):
                    self._path.rmdir()
            raise

    def begin(self) -> None:
        self._refuse_contents()
        self._path.mkdir(exist_ok=True)
        try:
            with writing(self.name), open(self.file(MARKER), "x") as marker:
                marker.write(_MARKER_TEXT)
        except FileExistsError:
            raise GwasbfError(f"another run is writing {self.name}; give each its own") from None

    def finish(self, scratch: Sequence[str]) -> None:
        for path in scratch:
            Path(path).unlink(missing_ok=True)
        os.unlink(self.file(MARKER))
