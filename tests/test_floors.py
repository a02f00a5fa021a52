import re
from pathlib import Path

import hbfast

FLOORS = {"kernels": 1, "network": 2, "training": 3, "embed": 3, "estimators": 4, "comparison": 5, "plot": 5, "cli": 5}


def test_a_floor_imports_only_from_below():
    package = Path(hbfast.__file__).parent
    imports = {
        (source.relative_to(package).parts[0].removesuffix(".py"), imported)
        for source in package.rglob("*")
        if source.suffix in (".py", ".pyx", ".pxi")
        for imported in re.findall(r"(?:from|import) hbfast\.(\w+)", source.read_text())
    }
    assert ("network", "kernels") in imports
    crossings = {(part, other) for part, other in imports if part in FLOORS and part != other}
    assert {(part, other) for part, other in crossings if FLOORS[other] >= FLOORS[part] < 5} == set()
