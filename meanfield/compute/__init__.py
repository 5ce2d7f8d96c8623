"""The machine: vector packs, the compile cache, ranks, threads and memory."""
