"""Choosing meshes until one meets the tolerance."""
