"""What /proc, /sys and netlink say about this host and its processes. Nothing here needs BPF."""
