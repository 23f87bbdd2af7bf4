"""Getting each worker its rows of every batch, with the least work and no doubt that they are of one batch."""
