"""Data about AWS that needs updating from time to time: instance types, prices, zones and pinned versions."""
