"""Where things are in a pod, and what the launcher's exit statuses mean. The manifests share these."""

DATA = "/data"
DATASETS = "/datasets"
SCRATCH = "/tmp"

# The launcher finds the others beside itself, so that `tfeks run` can put them anywhere.
LAUNCHER = "/tfeks/pod"
CONFIG = "/tfeks/config"
CODE = "/tfeks/code"
ORIGIN = "/tfeks/origin"
MAIN = "tfeks/agent/__main__.py"  # in LAUNCHER
ORIGIN_FILE = "origin.json"
HYPERPARAMETERS_FILE = "hyperparameters.json"
LAUNCH_FILE = "launch.json"

STOP_FILE = "stop.json"  # in a run's private folder: who has asked which submission to stop
SHELL_FILE = ".shell.json"  # in a container's scratch folder, after a task's name: its folder and variables
MPI_JOINED_FILE = "mpi.joined"  # there too: a rank has called MPI_Init under the run's mpirun
FROM_SCRATCH = "TFEKS_FROM_SCRATCH"

SECRETS = "/tfeks/secrets"  # in the watcher
WATCHED_LABEL, WATCH_ANNOTATION = "tfeks.io/watcher", "tfeks.io/watch"  # on a run's pods
ENDED_ANNOTATION = "tfeks.io/stopped"  # on a Job that `tfeks stop` or the watcher has ended

FATAL = 78  # the run has failed, and a retry cannot help
TERMINATED = 143  # stopped from outside; exit 0 would mark this index complete
