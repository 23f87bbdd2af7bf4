"""python -m benchmarks NAME...: `local` and `cluster` each stand for several."""

import importlib
import sys

GROUPS = {"local": ["program", "memory", "training"], "cluster": ["shutdown", "transfer"]}

for argument in sys.argv[1:]:
    for name in GROUPS.get(argument, [argument]):
        importlib.import_module(f"benchmarks.{name}").main()
