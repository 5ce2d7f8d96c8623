"""What a solver returns, and the run folder that stores it."""
