"""python -m benchmarks NAME...: `local` and `cluster` each stand for several."""

import subprocess
import sys

GROUPS = {"local": ["program", "memory", "training", "keras_fit"], "cluster": ["shutdown", "transfer"]}

for argument in sys.argv[1:]:
    for name in GROUPS.get(argument, [argument]):
        # A process each: a child's peak memory starts at its parent's, which an earlier benchmark would have raised.
        subprocess.run([sys.executable, "-c", f"from benchmarks.{name} import main; main()"], check=True)
