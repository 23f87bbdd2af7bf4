"""The workers' own connections, with files in the place of a framework."""

import sys

from tests.agent.keras_fit.workers import Attempt

SCRIPT = """
import json, os, pickle, socket, time
from pathlib import Path
from tfeks_keras import ending, peers, task

ending.on_success(lambda: None)

def gather(numbers):
    if task.IS_LEAD:  # before any worker, something else connects and claims to be worker 2
        stranger = socket.create_connection(("127.0.0.1", numbers[0]))
        stranger.sendall(peers._GREETING.pack(b"not the secret", 2, 0) + pickle.dumps(("sizes", b"forged")))
    with task.replacing(task.RUN_DIR / str(task.INDEX)) as file:
        file.write(json.dumps(numbers).encode())
    paths = [task.RUN_DIR / str(index) for index in range(task.WORKERS)]
    while not all(map(Path.exists, paths)):
        time.sleep(0.01)
    return [json.loads(path.read_text()) for path in paths]

peers.connect(gather)
got = peers.control.exchange("sizes", [bytes([task.INDEX]) * (index * 10**7 + 1) for index in range(task.WORKERS)])
Path("result.json").write_text(json.dumps([[each[0], len(each)] for each in got]))
"""


def test_all_send_more_than_a_socket_holds_at_once_and_only_workers_are_heard(tmp_path):
    results = Attempt(tmp_path, sys.executable, "-c", SCRIPT, workers=3).results
    assert results == [[[sender, index * 10**7 + 1] for sender in range(3)] for index in range(3)]
