"""Did a change hurt, by how much, and can we tell? docs/compare.md explains the method.

run       a capture, summed by process name
sides     which runs can be compared, and on what
metrics   what is read from each run, and from each probe's `events`
measure   a metric's ratio and its noise, by way of `estimate` and `student`
decide    the result of each metric and of all together, allowing for `drift`
compare   all of that, with `hosts`, `stacks` and `verdict`, as a `Comparison`
"""
