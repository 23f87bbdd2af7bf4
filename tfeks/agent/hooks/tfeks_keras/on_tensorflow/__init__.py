"""The divided step on TensorFlow. replica.py says how the replicas become one step."""
