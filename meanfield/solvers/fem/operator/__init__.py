"""The equation's terms on the mesh."""
