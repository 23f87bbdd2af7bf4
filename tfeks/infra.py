"""In a clone, makes ../infra the package `tfeks.infra`. The wheel has that folder in place of this file."""

import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from infra import *  # noqa: F403

_spec = spec_from_file_location(__name__, Path(__file__).parents[1] / "infra" / "__init__.py")
assert _spec and _spec.loader
sys.modules[__name__] = _package = module_from_spec(_spec)
_spec.loader.exec_module(_package)
