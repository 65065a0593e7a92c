"""The manual's pages, their examples, and a reader who types them."""

import gc
import logging
import math
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from gwasbf.cli.main import gwasbf as command_line

ROOT = Path(__file__).parents[2]
PAGES = {
    str(path.relative_to(ROOT)): path.read_text(encoding="utf-8")
    for pattern in ("README.md", "data/README.md", "docs/**/*.md")
    for path in sorted(ROOT.glob(pattern))
}
GUIDES = [page for page in PAGES if page.startswith("docs/guides/")]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
NUMBER = r"-?\d+\.\d+(?:e[-+]?\d+)?"


@dataclass
class Example:
    language: str
    code: str
    quoted: str = ""  # the ```text block that follows: part of what it prints


def examples(page):
    found = []
    for language, code in BLOCK.findall(PAGES[page]):
        if language in ("sh", "python"):
            found.append(Example(language, code))
        elif language == "text" and found:
            found[-1].quoted += code
    return found


def prose(page):
    return " ".join(BLOCK.sub("", PAGES[page]).split())


def commands(script):
    lines = (line.strip() for line in script.replace("\\\n", " ").splitlines())
    return [line for line in lines if line and not line.startswith("#")]


def _same_word(quoted, printed):
    """The last digits of a number may differ between processors."""
    if re.fullmatch(NUMBER, quoted) and re.fullmatch(NUMBER, printed):
        return math.isclose(float(quoted), float(printed), rel_tol=1e-5)
    return quoted == printed


def assert_quotes(quoted, printed):
    """Each quoted line is a run of the printed words, in order. … stands for what is left out."""
    words, start = printed.split(), 0
    for wanted in filter(None, map(str.split, re.split(r"[\n…]", quoted))):
        places = range(start, len(words) - len(wanted) + 1)
        found = next((i for i in places if all(map(_same_word, wanted, words[i:]))), None)
        assert found is not None, f"{' '.join(wanted)!r} is not in its place in:\n{printed}"
        start = found + len(wanted)


def run_in_process(arguments):
    """The command line, without the second that a new process takes, and without its traces."""
    loggers = {name: logging.getLogger(name) for name in ("gwasbf", "gwasbf.progress")}
    levels = {name: logger.level for name, logger in loggers.items()}
    try:
        with mock.patch.dict(os.environ), mock.patch.object(loggers["gwasbf"], "handlers", []):
            command_line(arguments, prog_name="gwasbf", standalone_mode=False)
    finally:
        gc.unfreeze()
        for name, level in levels.items():
            loggers[name].setLevel(level)


class Reader:
    """Types examples into one shell and one Python, in the current folder."""

    def __init__(self, capfd):
        self.names, self._capfd = {}, capfd
        self._variables = []

    def _shell(self, line, function='"$PYTHON" -m gwasbf "$@"', **options):
        script = "\n".join([f"gwasbf() {{ {function}; }}", *self._variables, line])
        environment = os.environ | {"PYTHON": sys.executable}
        return subprocess.run(["bash", "-ec", script], env=environment, check=True, **options)

    def type(self, line):
        if re.match(r"\w+=", line):
            self._variables.append(line)
        elif line.startswith("gwasbf ") and not re.search(r"[|<>;&]", line.split(" #")[0]):
            words = self._shell(line, 'printf "%s\\0" "$@"', stdout=subprocess.PIPE, text=True)
            run_in_process(words.stdout.split("\0")[:-1])
        else:
            self._shell(line)

    def _printed(self):
        captured = self._capfd.readouterr()
        return captured.err + captured.out

    def follow(self, page, skip=None):
        """Run a page's examples, but for the commands and Python blocks that match `skip`."""
        for example in examples(page):
            printed = ""
            steps = commands(example.code) if example.language == "sh" else [example.code]
            for step in steps:
                if skip and re.search(skip, step):
                    continue
                if example.language == "sh":
                    self.type(step)
                else:
                    exec(step, self.names)
                printed += self._printed()
            assert_quotes(example.quoted, printed)
