"""Measuring in the kernel. A `Session` runs a `Backend` and yields a `Capture`."""
