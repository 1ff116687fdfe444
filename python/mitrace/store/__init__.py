"""The capture file: gzip members of JSON lines. docs/formats.md describes the format.

What holds of every capture:

- It is a header, any number of intervals, an ending and a seal, one line each. The seal is the
  SHA-256 of the lines before it. How they are packed is no part of their meaning.
- It only grows, by one whole gzip member a write. Whatever stops the writer, what came before
  the last write can be read. A write that fails is the last, or is taken back, so there are no
  holes.
- A line refers only to earlier lines, and counts only once its newline is read. So any prefix of
  a capture is a true capture of a shorter trace. It lacks only the ending, which says "cut short".
- What is read equals what was written, even in the order of keys, by which a report breaks ties.
  The header is written once, so it must not change after the first interval has begun.
- Nothing here knows a probe. The shapes are those of model/capture.py and model/tally.py.
- Writer and reader hold one interval and one bounded table of stacks, however long the trace.
- The writer never writes a line that the reader's limits would refuse.
"""
