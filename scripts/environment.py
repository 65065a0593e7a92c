"""`set_up` for the Python scripts. Any Python 3 can run it, with no library installed."""

import os
import sys
from importlib.util import find_spec

_SCRIPTS = os.path.dirname(os.path.realpath(__file__))
_ROOT = os.path.dirname(_SCRIPTS)
# Of gwasbf and its `test` extra. An environment with all of these is taken to have the rest.
_LIBRARIES = ("bed_reader", "bgen", "cyvcf2", "matplotlib", "numba", "pgenlib", "sklearn")
_RESTARTED = "GWASBF_SET_UP"
_IN_VENV = 'set -euo pipefail; source "$0"; set_up test; exec python "$@"'


def _prefer_checkout() -> None:
    """To an installed gwasbf, here and in subprocesses. One on PYTHONPATH still comes first."""
    given = [path for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    if not any(os.path.isfile(os.path.join(path, "gwasbf", "__init__.py")) for path in given):
        sys.path.insert(1, _ROOT)
        os.environ["PYTHONPATH"] = os.pathsep.join([*given, _ROOT])


def set_up() -> None:
    """Go on in this Python if it has the libraries. Otherwise start again in the checkout's."""
    if not os.environ.pop(_RESTARTED, None) and not all(map(find_spec, _LIBRARIES)):
        os.environ[_RESTARTED] = "1"
        shell_script = os.path.join(_SCRIPTS, "environment.sh")
        os.execvp("bash", ["bash", "-c", _IN_VENV, shell_script, *sys.argv])
    _prefer_checkout()
