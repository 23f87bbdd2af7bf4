"""The workflows: their syntax, who gets credentials, and the comment step under the real `gh`."""

import json
import os
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from tests.tools import actionlint, call, conda_bin

FILES = sorted((Path(__file__).parents[2] / ".github/workflows").glob("*.yml"))
WORKFLOWS = {file.stem: yaml.safe_load(file.read_text()) for file in FILES}
BOT = "github-actions[bot]"


def test_workflows_pass_actionlint():
    assert call(actionlint(), "-shellcheck", conda_bin("shellcheck") / "shellcheck", *FILES) == ""


def test_only_this_repositorys_own_branches_get_credentials():
    privileged = []
    for workflow in WORKFLOWS.values():
        assert "pull_request_target" not in workflow[True]  # YAML 1.1 reads `on` as true
        assert workflow["permissions"] == {"contents": "read"}
        assert "secrets." not in json.dumps(workflow.get("env"))
        privileged += [job for job in workflow["jobs"].values() if re.search(r'secrets\.|"write"', json.dumps(job))]
    [job] = privileged
    assert job["if"].startswith("github.event.pull_request.head.repo.full_name == github.repository &&")
    assert "||" not in job["if"]


def test_forks_get_the_offline_checks():
    offline = WORKFLOWS["preview"]["jobs"]["offline"]
    assert "if" not in offline
    assert re.findall(r"tfeks (\w+)", json.dumps(offline)) == ["validate", "cost"]


def test_no_aws_key_is_stored_and_no_expression_reaches_a_shell():
    assert not any(re.search(r"(?i)access.key", file.read_text()) for file in FILES)
    steps = [step for workflow in WORKFLOWS.values() for job in workflow["jobs"].values() for step in job["steps"]]
    assert not [step for step in steps if "${{" in step.get("run", "")]


class GitHub(BaseHTTPRequestHandler):
    """The comments of pull request 7, one to a page."""

    def do_GET(self):
        url = urlsplit(self.path)
        assert url.path == "/repos/acme/ml/issues/7/comments"
        page, comments = int(parse_qs(url.query).get("page", [0])[0]), self.server.comments
        following = f'<{url._replace(query=f"page={page + 1}").geturl()}>; rel="next"'
        self.reply(comments[page : page + 1], following if page + 1 < len(comments) else "")

    def do_POST(self):
        assert urlsplit(self.path).path == "/repos/acme/ml/issues/7/comments"
        self.server.comments.append({"id": len(self.server.comments), "user": {"login": BOT}, **self.sent()})
        self.reply({})

    def do_PATCH(self):
        self.server.comments[int(urlsplit(self.path).path.removeprefix("/repos/acme/ml/issues/comments/"))] |= (
            self.sent()
        )
        self.reply({})

    def sent(self):
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def reply(self, value, link=""):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Link", link)
        self.end_headers()
        self.wfile.write(json.dumps(value).encode())


@pytest.fixture
def github():
    with HTTPServer(("127.0.0.1", 0), GitHub) as server:
        server.comments = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def post(github, folder: Path, text: str | None) -> None:
    step = WORKFLOWS["preview"]["jobs"]["preview"]["steps"][-1]
    if text is not None:
        (folder / "comment.md").write_text(text)
    environment = step["env"] | {
        "PATH": f"{conda_bin('gh')}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(folder),
        "RUNNER_TEMP": str(folder),
        # gh speaks plain HTTP to this one name, and the proxy setting supplies the port.
        "GH_HOST": "github.localhost",
        "HTTP_PROXY": f"http://127.0.0.1:{github.server_port}",
        "HTTPS_PROXY": f"http://127.0.0.1:{github.server_port}",
        "GH_NO_UPDATE_NOTIFIER": "1",
        "DO_NOT_TRACK": "1",
        "GH_TOKEN": "testing",
        "GITHUB_SERVER_URL": "https://github.invalid",
        "GITHUB_REPOSITORY": "acme/ml",
        "GITHUB_RUN_ID": "1",
        "NUMBER": "7",
        "COMMIT": "abc123",
    }
    subprocess.run(["bash", "-eo", "pipefail", "-c", step["run"]], env=environment, cwd=folder, check=True, timeout=60)


def test_one_comment_is_kept_and_nobody_elses_is_touched(github, tmp_path):
    others = [
        {"id": 0, "user": {"login": BOT}, "body": "Coverage: 90%"},
        {"id": 1, "user": {"login": "ada"}, "body": "<!-- tfeks preview -->\nquoted"},
    ]
    github.comments += [dict(comment) for comment in others]
    post(github, tmp_path, "first")
    post(github, tmp_path, "second `$(date)` 100%s \\n")
    *untouched, ours = github.comments
    assert untouched == others
    assert "\nsecond `$(date)` 100%s \\n\n" in ours["body"]


def test_failure_before_the_preview_still_says_so(github, tmp_path):
    post(github, tmp_path, None)
    assert "The preview failed" in github.comments[0]["body"]
