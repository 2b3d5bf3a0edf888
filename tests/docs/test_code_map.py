"""The pages that guide a reader through the source name only files that exist, and leave out no feature."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.fast

ROOT = Path(__file__).parents[2]
ABOUT_NO_ONE_FEATURE = {
    "ci",
    "design",
    "developing",
    "extending",
    "performance",
    "promises",
    "troubleshooting",
    "tutorial",
}
PATH = r"`(\w[\w./-]*(?:/|\.py))`"

each_guide = pytest.mark.parametrize("page", ["design", "extending", "developing"])


def text_of(page):
    return " ".join((ROOT / f"docs/{page}.md").read_text().split())


def locate(path):
    return next((folder / path for folder in (ROOT / "landlordd", ROOT) if (folder / path).exists()), None)


@each_guide
def test_every_path_exists(page):
    paths = re.findall(PATH, text_of(page))

    assert paths
    assert [path for path in paths if not locate(path)] == []


@each_guide
def test_a_name_is_in_the_file_that_is_given_for_it(page):
    places = re.findall(rf"`(\w+)` in {PATH}", text_of(page))

    assert places
    assert [(name, path) for name, path in places if not re.search(rf"\b{name}\b", locate(path).read_text())] == []


def test_the_table_of_features_links_to_every_page_about_one():
    table = text_of("design").partition("### By feature")[2].partition("### ")[0]
    pages = {page.stem for page in ROOT.glob("docs/*.md")}

    assert set(re.findall(r"\]\(([\w-]+)\.md", table)) == pages - ABOUT_NO_ONE_FEATURE
