"""The second backend: the scripts in tools/, run by the host's bpftrace. See docs/cli.md."""
