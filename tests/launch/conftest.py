import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

LAUNCH = Path(__file__).parents[2] / "launch"
UTILITIES = ("bash", "sh", "env", "sed", "dirname", "sleep", "nohup", "cat")


class StandIns:
    """A PATH with a few utilities and programs that record their calls, so no real cloud tool can be reached."""

    def __init__(self, folder):
        self.folder, self._bin, self._record = folder, folder / "bin", folder / "calls.jsonl"
        self._bin.mkdir()
        self._record.touch()
        for name in UTILITIES:
            (self._bin / name).symlink_to(shutil.which(name))

    def add(self, name, behaviour=""):
        """`behaviour` is Python that runs after the call is recorded. It sees `arguments`."""
        (self._bin / name).write_text(
            f"#!{sys.executable} -IS\nimport json, os, pathlib, signal, sys, time\narguments = sys.argv[1:]\n"
            f"with open({str(self._record)!r}, 'a') as record:\n"
            f"    print(json.dumps([{name!r}, *arguments]), file=record)\n{behaviour}\n"
        )
        (self._bin / name).chmod(0o755)

    def calls(self):
        return [json.loads(line) for line in self._record.read_text().splitlines()]

    def execute(self, *command, **environment):
        environment |= {"PATH": os.fspath(self._bin)}
        return subprocess.run(
            command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=120
        )

    def launch(self, script, *arguments, **environment):
        return self.execute(LAUNCH / script, *arguments, **environment)


@pytest.fixture
def stand_ins(tmp_path):
    return StandIns(tmp_path)


@pytest.fixture
def awkward():
    """Arguments that a shell would split, expand or run."""
    return ["--source=my photos/it's *", '--target=$(echo a) `echo b` "$HOME"; c & \\d\n~é', ""]
