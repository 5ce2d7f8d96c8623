"""Questions asked of results: convergence in width, validation, and the theorems."""
