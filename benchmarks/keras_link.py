"""A step with 100 MB of gradients, between two network namespaces with a rate-limited link. Needs root."""

import os
import statistics
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .keras_sides import Side, compare
from .measure import report

RATE = "1gbit"
STEPS = 4
# A pod has a thread for each of its node's cores. With only one, no message is handled while an operation runs.
FIT = f"""
os.environ["TF_NUM_INTEROP_THREADS"] = "2"
import keras, numpy as np
BATCH = 512 // PART
model = keras.Sequential([keras.Input((1000,)), *(keras.layers.Dense(1000, "relu") for _ in range(25))])
model.compile("sgd", "mse")
x = np.random.default_rng(0).random(({STEPS} * BATCH, 1000), dtype="float32")
fit(model, x, x, BATCH)
"""
TRANSFER = f"""
import json, socket, threading, time
host, port = json.loads(os.environ["TF_CONFIG"])["cluster"]["worker"][0].split(":")
peer, data = socket.socket() if INDEX else socket.create_server((host, int(port))).accept()[0], bytearray(10**8)
while INDEX and peer.connect_ex((host, int(port))):
    time.sleep(0.1)
while True:
    take_turn()
    for _ in range({STEPS}):
        (sender := threading.Thread(target=peer.sendall, args=[data])).start()
        peer.recv_into(data, len(data), socket.MSG_WAITALL)
        sender.join()
"""


@contextmanager
def linked() -> Iterator[list[tuple[str, str]]]:
    def run(command: str) -> None:
        subprocess.run(command.split(), check=True)

    hosts = [(f"tfeks-bench-{os.getpid()}-{number}", f"192.0.2.{number}") for number in (1, 2)]
    with ExitStack() as cleanup:
        for name, _ in hosts:
            run(f"ip netns add {name}")
            cleanup.callback(run, f"ip netns delete {name}")
        run(f"ip link add wire netns {hosts[0][0]} type veth peer name wire netns {hosts[1][0]}")
        for name, address in hosts:
            for command in (f"address add {address}/24 dev wire", "link set wire up", "link set lo up"):
                run(f"ip -netns {name} {command}")
            run(f"tc -netns {name} qdisc add dev wire root tbf rate {RATE} burst 1mb latency 10ms")
        yield hosts


def main() -> None:
    with linked() as hosts:
        sides = {"computing": Side(FIT, 2, part=2), "transfer": Side(TRANSFER, 2, hosts=hosts)}
        found = compare(4, "seconds", 2, ours=Side(FIT, 2, "1", hosts=hosts), **sides)
    seconds = {name: [each / STEPS for each in samples] for name, samples in found.items()}
    longer = max(sides, key=lambda name: statistics.median(seconds[name]))
    report(f"A step over a link of {RATE}, against its {longer}", seconds["ours"], seconds[longer], "s", "<= 1.3")
    print("  " + ", ".join(f"{name} {statistics.median(seconds[name]):.3f} s" for name in sides))
