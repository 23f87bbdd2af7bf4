"""What the scripts share. One process tries many cases, since starting a framework takes longer than any of them."""

import json
import os
import sys
from pathlib import Path

import keras
import numpy as np

INDEX = int(os.environ.get("TFEKS_INDEX", 0))


class Refused(BaseException):
    pass


def use_devices(count):
    import tensorflow as tf

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * int(count))


def numbers(tree):
    return [float(n) for each in keras.tree.flatten(tree) for n in np.ravel(each)]


def trained(model, *data, **options):
    """How a fit has changed the weights, and its history. A model that is not built counts as starting from zero."""
    before = numbers(model.get_weights())
    history = model.fit(*data, **{"epochs": 2, "verbose": 0} | options).history
    after = numbers(model.get_weights())
    return {"update": list(np.subtract(after, before) if before else after), "figures": numbers(history)}


def outcome(case):
    """Its result, or the message with which tfeks would have ended the run."""
    task = sys.modules.get("tfeks_keras.task")
    if not task:
        return case()

    def leave(status):
        raise Refused

    real_leave, task.leave, fatal = task.leave, leave, Path(os.environ["TFEKS_FATAL_FILE"])
    try:
        return case()
    except Refused:
        message = fatal.read_text()
        fatal.unlink()
        return message
    finally:
        task.leave = real_leave


def run_all(cases):
    results = {}
    for name, case in cases.items():
        print("case", name, file=sys.stderr, flush=True)
        keras.utils.clear_session(free_memory=False)
        keras.utils.set_random_seed(1)
        results[name] = outcome(case)
    Path("result.json").write_text(json.dumps(results, default=repr))
