"""Users' files: problems, tables, arrays, meshes and snapshots."""
