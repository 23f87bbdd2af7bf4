"""The generated pages are current, and the written ones lead somewhere."""

import re

from tests.stack import mocks
from tests.support import REPOSITORY
from tfeks.cli import reference as commands
from tfeks.config import reference

PAGES = {path: path.read_text(encoding="utf-8") for path in (*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md"))}


def test_configuration_page_matches_the_models():
    page = PAGES[REPOSITORY / "docs/configuration.md"]
    assert page == reference.refreshed(page), "run `make docs`"


def test_command_reference_matches_the_commands():
    assert PAGES[REPOSITORY / "docs/commands.md"] == commands.page(), "run `make docs`"


def test_every_output_is_listed():
    listed = re.findall(r"^\| `(\w+)` \|", PAGES[REPOSITORY / "docs/outputs.md"], re.MULTILINE)
    assert set(mocks.run(mocks.REGION | {"tfeks:ci": {"githubRepository": "acme/ml"}}).outputs) <= set(listed)


def test_links_lead_to_a_file_and_a_heading():
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", PAGES.get(path, ""), re.MULTILINE)
        return {"", *(re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings)}

    broken = []
    for page, text in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / name).resolve() if name else page
            if not target.exists() or anchor not in anchors(target):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert broken == []
