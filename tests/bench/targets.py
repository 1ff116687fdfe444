"""Holding a figure against its target."""

missed = []


def target(name, value, limit):
    print(f"  {'met   ' if value <= limit else 'MISSED'} {name}: {value:.3g}, at most {limit:.3g}")
    if value > limit:
        missed.append(name)
