from tests.support import REPOSITORY
from tfeks.config import reference


def test_configuration_page_matches_the_models():
    page = (REPOSITORY / "docs/configuration.md").read_text(encoding="utf-8")
    assert page == reference.refreshed(page), "run `make docs`"
