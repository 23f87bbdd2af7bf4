"""The first release's name for `tfeks.cli.main`."""

from tfeks.cli.main import main as main
