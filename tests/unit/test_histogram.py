import math

from hypothesis import given, settings
from hypothesis import strategies as st
from mitrace.model.histogram import Histogram, bucket_of, bucket_start

seeded = settings(derandomize=True, deadline=None, database=None)
durations = st.integers(min_value=1, max_value=10**13)


@seeded
@given(durations)
def test_a_value_lies_in_its_bucket(value):
    assert bucket_start(bucket_of(value)) <= value < bucket_start(bucket_of(value) + 1)


@seeded
@given(st.lists(durations, min_size=1), st.lists(durations), st.sampled_from([0.5, 0.9, 0.99]))
def test_merged_percentiles_are_within_two_percent(some, more, share):
    histogram, other = Histogram(), Histogram()
    for value in some:
        histogram.add(value)
    for value in more:
        other.add(value)

    histogram.merge(other)

    exact = sorted(some + more)[math.ceil(share * len(some + more)) - 1]
    assert abs(histogram.quantile(share) - exact) <= 0.02 * exact
    assert histogram.max_ns == max(some + more)


def test_no_events_have_no_percentile():
    assert Histogram().quantile(0.5) is None
