"""Captures recorded in the lab, and what mitrace must say of them. See docs/testing.md."""
