"""Methods that move neurons."""
