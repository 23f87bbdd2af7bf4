"""Python runs this at start-up in every process of a task, because the launcher puts this folder on PYTHONPATH."""

import os
import site
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

# The image's own programs, such as torchrun, start the image's interpreter, which would skip the .pth files there.
if "TFEKS_PACKAGES" in os.environ:
    site.addsitedir(os.environ["TFEKS_PACKAGES"])

if "TFEKS_SHARES_WITH" in os.environ:
    __import__("tfeks_sharing").install()

if "TFEKS_FACTS_FILE" in os.environ:
    __import__("tfeks_contact").install()

if "TFEKS_GPU_CHECK" in os.environ:
    __import__("tfeks_gpu_check").install()

if "TFEKS_LOOPBACK" in os.environ:
    __import__("tfeks_loopback").install()

if "TFEKS_SEEDS_TRIAL" in os.environ:
    __import__("tfeks_seeds").install()

if "TFEKS_KERAS" in os.environ:
    try:
        __import__("tfeks_keras").install()
    except Exception as error:  # Python would only print this, and each worker would then train alone
        sys.stderr.write(f"tfeks: cannot set up strategy keras in {sys.executable}: {error!r}\n")
        sys.stderr.flush()
        os._exit(1)

if "TFEKS_MPI" in os.environ:
    __import__("tfeks_mpi").install()

# This file hides any sitecustomize of the image or of the user.
_hidden = PathFinder.find_spec("sitecustomize", [path for path in sys.path if path != os.path.dirname(__file__)])
if _hidden and _hidden.loader:
    _hidden.loader.exec_module(module_from_spec(_hidden))
