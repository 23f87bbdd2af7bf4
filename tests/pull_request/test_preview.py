import pytest

from tfeks.pull_request import preview


@pytest.mark.parametrize("content", [b"", b"error: no stack", b"[]", b"{}", b'{"steps": [{"urn": "x"}]}', b"\xff"])
def test_unusable_file_is_a_failed_preview_and_not_an_empty_one(content):
    assert preview.parse(content).errors
