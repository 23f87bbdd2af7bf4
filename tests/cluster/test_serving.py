"""A served model on a real cluster, through the real engine. Small servers stand in for TensorFlow Serving."""

import gzip
import itertools
import json
import threading
import time
from collections import Counter, deque
from contextlib import contextmanager

from tests.cluster.commands import ROOMY, get, started, tfeks
from tests.cluster.harness import access
from tests.cluster.harness.extensions import start_metrics_server
from tests.support import REPOSITORY, wait_for
from tfeks.manifests import serving

# It listens only when its model is loaded, and gives a request no time once it is told to stop.
SERVER = """
import http.server, os, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
%s
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = answer(self.path[1:]).encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)
http.server.ThreadingHTTPServer(("", 8501), Handler).serve_forever()
"""
NAMES = """
time.sleep(3)
def answer(_):
    until = time.thread_time() + 0.01
    while time.thread_time() < until:
        pass
    return open(sys.argv[1] + "/name").read() + (" writable" if os.access(sys.argv[1], os.W_OK) else "")
"""
DIGITS = """
import tensorflow as tf
model = tf.saved_model.load(os.environ["TFEKS_MODEL_DIR"])
signature = model.signatures["serving_default"]
def answer(path):
    pixels = tf.constant([[float(each) / 16 for each in path.split(",")]])
    (logits,) = signature(**dict.fromkeys(signature.structured_input_signature[1], pixels)).values()
    return str(int(tf.argmax(logits[0])))
"""
FIRST, SECOND, EMPTY = "first-00000001", "second-00000002", "empty-00000003"
LAG = 2  # seconds until a node's kube-proxy acts on a change


def status(deployment):
    return json.loads(tfeks(deployment, "status", "--json").stdout)["serving"]


@contextmanager
def load(deployment):
    """At most ten requests a second, spread over the Service's endpoints as kube-proxy would, which is not here."""
    answers, views, stop = Counter(), deque(), threading.Event()

    def look():
        slices = deployment.get("endpointslices", "--selector=kubernetes.io/service-name=serving")["items"]
        endpoints = [each for part in slices for each in part["endpoints"] or ()]
        views.append((time.monotonic(), [each["addresses"][0] for each in endpoints if each["conditions"]["ready"]]))

    def follow():
        while not stop.wait(0.5):
            look()

    def ask():
        for turn in itertools.takewhile(lambda _: not stop.wait(0.1), itertools.count()):
            while len(views) > 1 and views[1][0] < time.monotonic() - LAG:
                views.popleft()
            addresses = views[0][1]
            try:
                answers[get(f"http://{addresses[turn % len(addresses)]}:{serving.PORT}/").decode()] += 1
            except (OSError, ZeroDivisionError) as error:
                answers[repr(error)] += 1

    wait_for(lambda: look() or views[-1][1] or views.clear(), "an endpoint")
    threads = [threading.Thread(target=each) for each in (follow, ask)]
    for thread in threads:
        thread.start()
    try:
        yield answers
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def test_load_adds_a_replica_that_pulumi_leaves_and_a_rollover_drops_no_request(deployment):
    start_metrics_server()
    keys = {
        "run": FIRST,
        "image": access.PYTHON_IMAGE,
        "command": ["python3", "-c", SERVER % NAMES, "$TFEKS_MODEL_DIR"],
        "maxReplicas": 2,
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}},
    }
    deployment.configure(sections={"serving": keys}, enabled=False)
    for run in (FIRST, SECOND, EMPTY):
        (deployment.volume / "runs" / run / "model").mkdir(parents=True)
    for run in (FIRST, SECOND):
        (deployment.volume / "runs" / run / "model/name").write_text(run)
    for folder in (deployment.volume / "runs", *deployment.volume.glob("runs/**/")):
        folder.chmod(0o777)
    deployment.project.up()
    assert deployment.get("deployment", "serving")["spec"]["replicas"] == 1
    assert "is being served" in tfeks(deployment, "rm", FIRST, "--yes", status=1).stderr

    with load(deployment) as answers:
        wait_for(lambda: deployment.get("deployment", "serving")["status"].get("readyReplicas") == 2, "a replica", 400)
        for run, words in ((EMPTY, "has nothing in model/"), ("none-00000004", "has no run none-00000004")):
            deployment.configure(sections={"serving": {"run": run}})
            refused = deployment.project.up(check=False)
            assert (refused.returncode != 0, words in refused.stdout + refused.stderr) == (True, True)
        assert status(deployment)["run"] == FIRST

        deployment.configure(sections={"serving": {"run": SECOND}})
        deployment.project.refresh()
        deployment.project.up()
        assert deployment.get("deployment", "serving")["spec"]["replicas"] == 2
        old = f"--selector={serving.RUN_LABEL}={FIRST}"
        wait_for(lambda: not deployment.get("pods", old)["items"], "the old replicas to go")
    assert answers.keys() == {FIRST, SECOND}
    scalings = [each["message"] for each in deployment.get("events")["items"] if each["reason"] == "SuccessfulRescale"]
    assert ["above target" in each for each in scalings] == [True]

    found = status(deployment)
    assert [found[key] for key in ("run", "ready", "replicas", "earlier_runs")] == [SECOND, 2, 2, []]
    assert f"Serving {SECOND}: 2 of 2 replicas ready" in tfeks(deployment, "status").stdout
    assert "is being served" in tfeks(deployment, "rm", SECOND, "--yes", status=1).stderr
    tfeks(deployment, "rm", FIRST, "--yes")
    assert sorted(path.name for path in (deployment.volume / "runs").iterdir()) == [EMPTY, SECOND]


def test_without_pulumi_a_replica_names_the_missing_model(deployment):
    deployment.configure(sections={"serving": {"run": FIRST, "image": access.PYTHON_IMAGE}}, enabled=False)
    access.apply(*json.loads(tfeks(deployment, "render", "--json").stdout)["items"])
    wait_for(lambda: "has no model/saved_model.pb" in str(status(deployment)["notes"]), "the cause", 90)
    assert not (deployment.volume / "runs" / FIRST).exists()


def test_one_update_trains_the_bundled_example_and_serves_it(deployment):
    worker = {"replicas": 1, "resources": ROOMY}
    deployment.configure(strategy="independent", image=access.TENSORFLOW_IMAGE, worker=worker, wait=True)
    (run,) = json.loads(tfeks(deployment, "validate", "--json").stdout)["runs"]
    keys = {"run": run, "image": access.TENSORFLOW_IMAGE, "command": ["python3", "-c", SERVER % DIGITS]}
    deployment.configure(sections={"serving": keys | {"maxReplicas": 1}})
    deployment.project.up()
    lines = gzip.decompress((REPOSITORY / "examples/digits/digits.csv.gz").read_bytes()).decode().split()
    rows = [line.rsplit(",", 1) for line in lines[:20]]
    with started(deployment, "serve", "--port", "0") as forward:
        url = forward.stdout.readline().strip().removesuffix("/")
        assert sum(get(f"{url}/{pixels}").decode() == digit for pixels, digit in rows) >= 18
