"""Edge cases, on made-up steps. tests/engine/test_comment.py uses the real engine's."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from tests.pull_request.support import HOSTILE, STACK, prose, step
from tfeks.config import parse
from tfeks.manifests import runs
from tfeks.pull_request import markdown, preview
from tfeks.pull_request.markdown import ACCESS_POINT, CLAIM, CLUSTER, FILE_SYSTEM, JOB, NODE_GROUP, literal


def job(name, deadline=3600):
    return {"inputs": {"metadata": {"name": name}, "spec": {"activeDeadlineSeconds": deadline}}}


def group(label, instance_type):
    return {"inputs": {"labels": {"tfeks.io/group": label}, "instanceTypes": [instance_type]}}


def config(tmp_path, **training):
    return parse({"training": {"source": False, **training}}, tmp_path, "us-east-1")


def summary(configuration, *steps, outputs=None):
    stack = step("same", STACK, {"outputs": outputs or {}}, {})
    return markdown.summary("dev", preview.parse(json.dumps({"steps": [stack, *steps]}).encode()), configuration)


@given(st.text() | st.text("`\\ \n\r|*<@a"))
def test_any_text_becomes_exactly_one_code_span(text):
    [paragraph] = [token for token in MarkdownIt().parse(f"a {literal(text)} z") if token.children]
    assert [part.type for part in paragraph.children] == ["text", "code_inline", "text"]
    assert [part.content for part in paragraph.children[::2]] == ["a ", " z"]


def test_user_text_stays_text(tmp_path):
    swept = config(tmp_path, sweep={HOSTILE: [HOSTILE]})
    text = summary(
        swept,
        step("create", JOB, new=job(runs(swept.run)[0].id)),
        step("delete", JOB, job(HOSTILE)),
        step("delete", FILE_SYSTEM, {"id": HOSTILE}),
        step("replace", NODE_GROUP, group("gpu", HOSTILE), group("gpu", "g5.xlarge")),
        outputs={"cost": {"worst_case_usd": HOSTILE}},
    )
    assert text.count("@everyone") == 5
    assert not [word for word in ("everyone", "img", "invalid", "Approved") if word in prose(text)]


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([step("update", JOB, job("a-1"), job("a-1", 5400))], "deadline of 1h30m from its start: `a-1`"),
        ([step("delete", JOB, job("a-1")), step("create", JOB, new=job("a-1"))], "**Resumes**"),
        ([step("replace", CLUSTER, {"id": "a"}, {})], "**The cluster is replaced**"),
        ([step("update", CLUSTER, {}, {"inputs": {"version": "1.36"}}, diffReasons=["version"])], "`1.36`, in place"),
        ([step("delete", NODE_GROUP, group("system", "t3.large"))], "**The system nodes are deleted.**"),
        ([step("update", NODE_GROUP, {}, group("gpu", "a"), diffReasons=["launchTemplate"])], "one by one"),
        ([step("update", NODE_GROUP, {}, group("gpu", "a"), diffReasons=["scalingConfig"])], "None of them is"),
        ([step("replace", FILE_SYSTEM, {"id": "fs-1"}, {})], "**Data is deleted.** The file system `fs-1`"),
        ([step("delete", FILE_SYSTEM, {"id": "fs-1", "retainOnDelete": True})], "**Data is detached.**"),
        ([step("same", FILE_SYSTEM, {"id": "fs-1", "retainOnDelete": True}, {})], "**Data loses its protection.**"),
        ([step("delete", CLAIM, {"id": "training/data"})], "**Data is deleted.** The volume claim"),
        ([step("replace", CLAIM, {"inputs": {"spec": {"volumeName": "efs"}}}, {})], "None of them is"),
        (
            [step("replace", ACCESS_POINT, {"inputs": {"fileSystemId": "fs-1"}}, {"inputs": {"fileSystemId": "fs-2"}})],
            "no longer see what is on `fs-1`",
        ),
    ],
)
def test_each_effect_is_put_in_words(tmp_path, steps, expected):
    assert expected in summary(config(tmp_path), *steps)


def test_cost_that_was_not_stored_is_unknown(tmp_path):
    assert summary(config(tmp_path)).count("| unknown | $") == 3


def test_largest_sweep_fits_a_comment_and_still_shows_the_loss_of_data(tmp_path):
    swept = config(tmp_path, sweep={"a" * 2000: list(range(256))}, worker={"replicas": 1})
    steps = [step("create", JOB, new=job(run.id)) for run in runs(swept.run)]
    text = summary(swept, *steps, step("delete", FILE_SYSTEM, {"id": "fs-1"}))
    assert len(text) < 65_536
    assert "and 236 more" in text
    assert "Data is deleted" in text


def test_pools_are_named_and_a_dropped_zone_is_not_the_whole_pool(tmp_path):
    t4, h100 = group("gpu", "g4dn.xlarge"), group("h100", "p5.48xlarge")
    steps = step("same", NODE_GROUP, t4, t4), step("delete", NODE_GROUP, t4), step("create", NODE_GROUP, None, h100)
    text = summary(config(tmp_path), *steps)
    assert "**Some GPU nodes are deleted**" in text and "The `h100` node group is created" in text
    assert "system nodes" not in text
