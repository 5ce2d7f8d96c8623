"""Decision processes, and the chains that policies make of them."""
