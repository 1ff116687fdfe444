"""`mitrace watch`, the flight recorder. docs/fleet.md describes it.

The recorder runs between the intervals of a trace, and touches no file. It gathers each incident in
memory, and hands it to the saver, which works on a thread of its own and tries until it succeeds.
"""
