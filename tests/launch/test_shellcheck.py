import os
import shutil
import subprocess
import sysconfig
from pathlib import Path


def test_the_scripts_pass_shellcheck():
    shellcheck = shutil.which(
        "shellcheck", path=sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    )
    scripts = list((Path(__file__).parents[2] / "launch").glob("*.sh"))
    result = subprocess.run([shellcheck, *scripts], capture_output=True, text=True)
    assert len(scripts) == 3 and result.returncode == 0, result.stdout
