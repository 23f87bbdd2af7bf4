"""The message at a run's end."""

import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def webhook():
    """Its URL, and the bodies that it has been sent."""
    posts = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/hunter2", posts
        server.shutdown()


def configure(local, script, url):
    local.configure(script, strategy="independent", backoffLimit=0, notify="URL", secretEnv={"URL": url})


def test_one_message_for_each_end_and_none_for_an_eviction(local, webhook):
    url, posts = webhook
    script = "until('go'); Path(os.environ['TFEKS_FATAL_FILE']).write_text('<!channel>' * (not (RUN / 'ok').exists()))"
    configure(local, script, url)
    run, process = local.run_directory(), local.start()
    run.wait_for_start("worker-0", "worker-1")
    local.launcher(0).terminate()
    wait_for(lambda: len(run.starts("worker-0")) == 2)
    (run.path / "go").touch()
    assert process.wait() == 1
    (run.path / "ok").touch()
    assert [local.run().returncode for _ in range(2)] == [0, 0]
    failed, succeeded = (post["text"] for post in posts)
    assert failed.startswith(f"tfeks: {run.path.name} failed: ") and failed.endswith("&lt;!channel&gt;")
    assert succeeded == f"tfeks: {run.path.name} succeeded: every worker finished"


@pytest.mark.parametrize("scheme", [pytest.param("http", id="hangs"), "ht tp"])
def test_broken_webhook_changes_nothing_and_is_not_shown(local, scheme):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        configure(local, "pass", f"{scheme}://127.0.0.1:{silent.getsockname()[1]}/hunter2")
        done = local.run()
    assert (done.returncode, "cannot post to the webhook in URL" in done.stderr) == (0, True)
    assert "hunter2" not in done.stderr + local.run_directory().text("run.json")
