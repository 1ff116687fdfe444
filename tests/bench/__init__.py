"""Speed and memory, against peers in the same run. `make bench` runs each script here."""
