import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))


@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
def test_a_pages_examples_run(page, mpiexec):
    done = mpiexec(1, "-c", examples(page))
    assert done.returncode == 0, done.stderr
    if page.name == "README.md":
        assert float(done.stdout.split()[0]) > 0.999


def test_links_lead_to_files():
    links = [page.parent / link for page in PAGES for link in re.findall(r"\]\(([^)#]+)", page.read_text())]
    assert len(links) > 20
    assert [link for link in links if not link.exists()] == []
