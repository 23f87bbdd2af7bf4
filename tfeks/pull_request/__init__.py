"""What `tfeks comment` reads and what it writes."""
