"""σ, and the compiled loops over neurons."""
