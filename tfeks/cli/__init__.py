"""The `tfeks` command, a module to a subcommand."""
