"""Whether a worker's framework sees its GPUs, and how busy they are."""
