"""Every example of the manual. tests/interop/test_manual.py has the pages that need torch."""

import pytest

from tests.docs.examples import PAGES, run_page
from tests.docs.stand_ins import stand_ins


@pytest.mark.xdist_group("demo")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if p.examples and not p.needs_torch], ids=lambda page: page.name
)
def test_the_examples_run(page, user_folder, monkeypatch):
    with stand_ins(page.code, monkeypatch):
        run_page(page, monkeypatch)


def test_no_block_is_overlooked():
    for page in PAGES:
        assert page.text.count("```") == 2 * len(page.blocks), page.name
        for number, block in enumerate(page.examples, 1):
            later = "".join(each.code for each in page.examples[number:])
            assert not block.file or block.file in later, f"{block.place}: no example uses it"
