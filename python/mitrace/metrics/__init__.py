"""A running trace as Prometheus metrics. docs/fleet.md lists them.

The tracing thread builds a new list of metrics after each interval and never changes it. Other
threads hand that list to scrapers and to the disk, so the trace waits for neither.
"""
