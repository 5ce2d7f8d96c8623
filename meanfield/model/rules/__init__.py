"""Learning rules. Each maps the network's output to the drive c, and says nothing of neurons or meshes."""
