import re
import textwrap
from pathlib import Path

import pytest

import ascjax as asc

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^ *```python\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def examples(page):
    """Each block, moved down to its line on the page so that a traceback points there."""
    text = page.read_text("utf-8")
    for block in BLOCK.finditer(text):
        yield str(page), "\n" * text.count("\n", 0, block.start(1)) + textwrap.dedent(block[1])


PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if "```python" in page.read_text("utf-8")
]


SLOW_PAGES = {"papers.md", "beyond-clustering.md"}


@pytest.mark.parametrize(
    "page",
    [pytest.param(page, id=page.name, marks=pytest.mark.slow if page.name in SLOW_PAGES else ()) for page in PAGES],
)
def test_the_examples_run(page, run):
    blocks = list(examples(page))
    assert len(blocks) == page.read_text("utf-8").count("```python")
    run(blocks)


def test_the_api_page_has_every_public_name():
    documented = re.findall(r"^(?:::: \S+|## asc)\.(\w+)$", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    assert set(asc.__all__) <= set(documented)
