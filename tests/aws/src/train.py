"""Adds up the uploaded number across both workers, step by step, and ends 20 steps after it has resumed."""

import json
import os
import time
from pathlib import Path

import tensorflow as tf

run, index = Path(os.environ["TFEKS_RUN_DIR"]), int(os.environ["TFEKS_INDEX"])
checkpoint, number = run / "checkpoints/state.json", float(Path("/data/probe/number.txt").read_text())
step, total = json.loads(checkpoint.read_text()) if checkpoint.exists() else (0, 0)
resumed_at, kinds = step, tf.distribute.experimental.CommunicationImplementation
options = tf.distribute.experimental.CommunicationOptions(
    implementation=kinds.NCCL if tf.config.list_physical_devices("GPU") else kinds.RING
)
strategy = tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)


@tf.function
def both():
    def share():
        return tf.distribute.get_replica_context().all_reduce("SUM", tf.matmul([[number]], [[index + 1.0]]))

    return strategy.experimental_local_results(strategy.run(share))[0]


while not resumed_at or step < resumed_at + 20:
    step, total = step + 1, total + float(both()[0, 0])
    if index == 0:
        checkpoint.parent.mkdir(exist_ok=True)
        checkpoint.with_suffix(".partial").write_text(json.dumps([step, total]))
        checkpoint.with_suffix(".partial").replace(checkpoint)
        with (run / "metrics.jsonl").open("a") as metrics:
            metrics.write(json.dumps({"step": step}) + "\n")
    time.sleep(0.1 if resumed_at else 1)

mounts = {words[1]: words[2] for words in map(str.split, Path("/proc/mounts").read_text().splitlines())}
found = {"steps": step, "total": total, "resumed_at": resumed_at, "devices": strategy.extended.worker_devices}
(run / f"worker-{index}.json").write_text(
    json.dumps(found | {"volume": mounts["/data"], "copy": mounts["/data/probe"]})
)
