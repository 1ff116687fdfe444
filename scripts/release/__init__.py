"""Builds what a release consists of. See docs/install.md."""
