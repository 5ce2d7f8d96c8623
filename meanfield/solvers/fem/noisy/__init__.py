"""The mesh of a noisy problem. Its density is smooth, so the mesh can size and judge itself without particles."""
