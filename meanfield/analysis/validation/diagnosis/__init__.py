"""Find the fault that explains a failure."""
