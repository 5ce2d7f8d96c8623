"""Readers that turn what users hold into a process: tables, arrays, environments and continuous kernels."""
