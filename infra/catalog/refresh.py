"""The first release's name for `python -m tfeks.catalog.refresh`."""

import runpy

if __name__ == "__main__":
    runpy.run_module("tfeks.catalog.refresh", run_name="__main__")
