"""The steady state of noisy training with weight decay, and its stability, with no time stepping."""
