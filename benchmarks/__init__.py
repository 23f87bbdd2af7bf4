"""`make bench`. docs/development/performance.md has the method and the figures."""
