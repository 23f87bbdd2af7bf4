"""python -m benchmarks NAME...: `local`, `keras` and `cluster` stand for several. SAMPLES=N sets how many."""

import subprocess
import sys

GROUPS = {
    "local": ["program", "memory", "throughput", "start_up", "one_command", "requirements", "keras_check"],
    "keras": ["keras_input", "keras_step", "sweep"],
    "cluster": ["shutdown", "transfer", "small_files", "data", "many_runs", "queue", "many_trials", "keras_link"],
}

names = [name for argument in sys.argv[1:] for name in GROUPS.get(argument, [argument])]
if not names or set(names) - {name for group in GROUPS.values() for name in group}:
    sys.exit("Name some of: " + "; ".join(f"{group} ({', '.join(each)})" for group, each in GROUPS.items()))
for name in names:
    # A process each: a child's peak memory starts at its parent's, which an earlier benchmark would have raised.
    subprocess.run([sys.executable, "-c", f"from benchmarks.{name} import main; main()"], check=True)
