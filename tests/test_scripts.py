"""scripts/validate and scripts/benchmark set themselves up only where they must."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parents[1] / "scripts"
MAIN = "import sys, gwasbf\ndef {}(): print(sys.argv[1:], gwasbf.__file__); sys.exit(3)"
SET_UP = 'set_up() { echo "installing $1"; export PATH=%s:$PATH; }'


@pytest.mark.parametrize("has_libraries", [True, False])
@pytest.mark.parametrize(
    ("script", "package"), [("validate", "validating"), ("benchmark", "benchmarking")]
)
def test_a_script_installs_only_for_a_bare_python(script, package, has_libraries, tmp_path):
    scripts = tmp_path / "two words" / "scripts"
    for folder in (scripts / package, scripts.parent / "gwasbf"):
        folder.mkdir(parents=True)
        (folder / "__init__.py").touch()
    for name in (script, "environment.py"):
        shutil.copy(SCRIPTS / name, scripts)
    (scripts / package / "main.py").write_text(MAIN.format(script))
    (scripts / "environment.sh").write_text(SET_UP % Path(sys.executable).parent)
    python = [sys.executable] if has_libraries else [sys.executable, "-S"]
    done = subprocess.run(
        [*python, scripts / script, "a b", "--quick"],
        env=os.environ | {"PYTHONPATH": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 3, done.stderr
    *installs, last = done.stdout.splitlines()
    assert installs == ([] if has_libraries else ["installing test"])
    assert last == f"['a b', '--quick'] {scripts.parent.resolve()}/gwasbf/__init__.py"
