"""A job: the choice of method, its folder and its checkpoints."""
