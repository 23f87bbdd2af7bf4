"""The step on JAX, whose compiler divides it exactly."""
