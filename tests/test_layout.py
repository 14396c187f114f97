import ast
import configparser
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "cdcgen_jax"


def test_imports_point_down_the_documented_list():
    rows = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)
    order = [name for row in rows for name in re.findall(r"`(\w+)", row)]
    for path in PACKAGE.rglob("[!_]*.py"):
        importer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("cdcgen_jax"):
                for imported in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert order.index(imported) >= order.index(importer), (path, imported)


def test_the_wheel_lists_every_package():
    metadata = configparser.ConfigParser()
    metadata.read(ROOT / "setup.cfg")
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in PACKAGE.rglob("__init__.py")}
    assert set(metadata["options"]["packages"].split()) == found | {"cdcgen_jax.presets"}
