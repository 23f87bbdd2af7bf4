"""The traced functions of a tf.data pipeline: what they do, and copies that draw other random numbers."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.python.eager import context
from tensorflow.python.framework import op_def_registry

_COPYING = {"Placeholder", "Const", "Identity", "NoOp", "Cast"}
_ARITHMETIC = {"AddV2", "Sub", "Mul", "RealDiv"}
_SEED_STRIDE = 1_000_003


def is_light(function: Any) -> bool:
    """It only casts or scales each number by itself: no work to speak of, and no row depends on another."""

    def is_per_number(op: Any) -> bool:
        if op.type in _ARITHMETIC:
            wide, narrow = sorted(op.inputs, key=lambda each: -(each.shape.rank or 0))
            return _is_constant(narrow) and (narrow.shape.rank == 0 or narrow.shape.rank < wide.shape.rank)
        return op.type in _COPYING or (op.type == "OneHot" and op.get_attr("axis") == -1)

    has_rows = not function.captured_inputs and not any(map(_is_constant, function.outputs))
    return has_rows and all(map(is_per_number, function.graph.get_operations()))


def _is_constant(tensor: Any) -> bool:
    return tf.get_static_value(tensor) is not None


def _called(node: Any) -> Iterator[Any]:
    for value in node.attr.values():
        yield from [value.func] if value.HasField("func") else value.list.func


def operations(name: str) -> set[str]:
    """The kinds in a function and in those that it calls."""
    nodes = context.get_function_def(name).node_def
    return {node.op for node in nodes}.union(*(operations(each.name) for node in nodes for each in _called(node)))


def reseeded(name: str, stream: int, *, unseeded_too: bool) -> str:
    """The name of a copy whose random operations give the numbers of another `stream`."""
    copy = FunctionDef()
    copy.CopyFrom(context.get_function_def(name))
    copy.signature.name = f"{name}_stream_{stream}_{unseeded_too}"
    for number, node in enumerate(copy.node_def):
        if _is_random(node.op):
            if node.attr["seed"].i or node.attr["seed2"].i:
                node.attr["seed2"].i = (node.attr["seed2"].i + stream * _SEED_STRIDE) % 2**62
            else:
                node.attr["seed"].i, node.attr["seed2"].i = int(unseeded_too), number * unseeded_too
        for each in _called(node):
            each.name = reseeded(each.name, stream, unseeded_too=unseeded_too)
    if not context.context().has_function(copy.signature.name):
        context.context().add_function_def(copy)
    return str(copy.signature.name)


def _is_random(kind: str) -> bool:
    definition = op_def_registry.get(kind)
    return bool(definition) and any(each.name == "seed2" for each in definition.attr)
