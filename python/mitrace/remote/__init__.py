"""Running a trace on other hosts, through the user's own `ssh`. docs/fleet.md describes it.

The far side's shell sees only a constant command. All else travels on standard input: a line with
agent.py's source, a line with the arguments, and the single file. The agent answers in lines of
JSON. Each side sends a sign of life every few seconds, and gives the other up when they stop.
"""
