"""The Pulumi program. docs/architecture.md describes what `deploy` builds."""

from pathlib import Path

import pulumi

from tfeks.infra import deploy, load_config

config = load_config(Path(__file__).parent)
for name, value in deploy(config).items():
    pulumi.export(name, value)
