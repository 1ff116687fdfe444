"""What the tests share: running mitrace and workloads as a user would, and made-up captures."""
