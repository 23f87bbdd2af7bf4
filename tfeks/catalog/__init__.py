"""Facts that age: instance shapes and prices (instances), and pinned versions (versions)."""
