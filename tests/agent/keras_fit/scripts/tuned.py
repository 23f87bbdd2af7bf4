"""What makes a step quick, with what its graph and its calls show of that."""

import itertools
import sys

import keras
import numpy as np
from keras import layers
from kit import run_all, trained

X = np.random.default_rng(0).normal(size=(86, 1000)).astype("float32")
devices, function = (sys.modules.get(f"tfeks_keras.on_tensorflow.{name}") for name in ("devices", "function"))


def ancestors(op):
    found = {op}
    for each in (waiting := [op]):
        earlier = {tensor.op for tensor in each.inputs}.union(each.control_inputs) - found
        waiting += earlier
        found |= earlier
    return found


def fit(*data, width=1000, **options):
    """Each dense layer's gradients fill a bucket."""
    blocks = [[layers.Dense(width, "tanh"), layers.BatchNormalization()] for _ in range(3)]
    model = keras.Sequential([keras.Input((1000,)), *(layer for block in blocks for layer in block)])
    model.compile(keras.optimizers.SGD(0.1), "mse", **options)
    result = trained(model, X, X[:, :width], 8, epochs=1, shuffle=False)
    result["update"] = result["update"][::101]
    if not devices or devices.replicas().count == 1:
        return result
    operations = model.train_function._functions[0].graph.get_operations()
    sums = [op for op in operations if op.type == "CollectiveReduceV2"]
    products = [op for op in operations if op.type == "MatMul"]
    return result | {
        "hints": sorted({op.get_attr("communication_hint").decode() for op in sums}),
        "in one order": all(one in ancestors(other) for one, other in itertools.pairwise(sums)),
        "products awaited": [len(ancestors(op).intersection(products)) for op in sums if op.inputs[0].shape[0] > 1e6],
        "products": len(products),
        "stretches": len({op.get_attr("_XlaScope") for op in products if "_XlaCompile" in op.node_def.attr}),
    }


def ring():
    return fit()


def as_with_nccl():
    """On a CPU TensorFlow takes the ring in any case."""
    if devices:
        devices.replicas().has_nccl = True
    result = fit()
    if devices:
        devices.replicas().has_nccl = False
    return result


def xla():
    return fit(width=10, jit_compile=True)


def long_executions():
    """Ten whole batches and a short one."""
    calls = []
    for name in ("run", "run_all") if function else ():
        plain = getattr(function.Function, name)
        setattr(function.Function, name, lambda *given, plain=plain: (calls.append(1), plain(*given))[1])
    return fit(width=10, steps_per_execution=20) | {"calls": len(calls)}


run_all({name: globals()[name] for name in sys.argv[1:]})
