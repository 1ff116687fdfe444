"""What the release scripts and the kernel lab share."""
