"""Where things are in a pod, and what the launcher's exit statuses mean. The manifests share these."""

DATA = "/data"
DATASETS = "/datasets"
SCRATCH = "/tmp"
SCRIPT_SCRATCH = f"{SCRATCH}/tfeks-scratch"  # the one folder of a script's whose files are not kept

# The launcher finds the others beside itself, so that `tfeks run` can put them anywhere.
LAUNCHER = "/tfeks/pod"
CONFIG = "/tfeks/config"
CODE = "/tfeks/code"
ORIGIN = "/tfeks/origin"
SOURCES = "/tfeks/source"  # with `training.data`: /data and /datasets again, where no copy hides them
COPIES = "/tfeks/copies"  # of that data, each under its number in the list
DATA_CONTAINER = "tfeks-data"  # the init container that makes their places, and their volume
MAIN = "tfeks/agent/__main__.py"  # in LAUNCHER
ORIGIN_FILE = "origin.json"
LEFT_OUT_FILE = "left-out.json"  # in ORIGIN, if there is any: what did not ship, by what left it out
HYPERPARAMETERS_FILE = "hyperparameters.json"
LAUNCH_FILE = "launch.json"

STOP_FILE = "stop.json"  # in a run's private folder: who has asked which submission to stop
COPYING_FILE = "copying"  # there too: changes for as long as a pod gets on with its data
SHELL_FILE = ".shell.json"  # in a container's scratch folder, after a task's name: its folder and variables
MPI_JOINED_FILE = "mpi.joined"  # there too: a rank has called MPI_Init under the run's mpirun
SPEED_FILE = ".keras/speed.json"  # in a run's directory: where the time of its latest epoch has gone
EPOCHS_FILE = ".keras/epochs.json"  # there too: the epochs that its present fit has done, and is to do
CHECKED_FILE = ".keras/checked"  # in a run's directory: its divided steps have equalled the whole ones
GPU_CHECK_FILE, GPU_CHECK_VARIABLE = "gpu-check.lock", "TFEKS_GPU_CHECK"  # in the scratch folder, held by the check
FACTS_VARIABLE = "TFEKS_FACTS_FILE"  # where a task's processes note whether they connect

SECRETS = "/tfeks/secrets"  # in the watcher
WATCHED_LABEL, WATCH_ANNOTATION = "tfeks.io/watcher", "tfeks.io/watch"  # on a run's pods
RUN_LABEL, OWNER_ANNOTATION = "tfeks.io/run", "tfeks.io/owner"
ENDED_ANNOTATION = "tfeks.io/stopped"  # on a Job that `tfeks stop` or the watcher has ended

FATAL = 78  # the run has failed, and a retry cannot help
TERMINATED = 143  # stopped from outside; exit 0 would mark this index complete

# When a whole run is stopped, one pod can be gone before SIGTERM has reached the next. The signal gets this long.
SIGTERM_LAG_SECONDS = 5
