"""The kernel lab: Debian's kernels, booted under QEMU. See docs/testing.md."""
