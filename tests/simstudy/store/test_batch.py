from itertools import product

from hypothesis import given, settings
from hypothesis import strategies as st

from simstudy.store.batch import Batch, Work

works = st.builds(
    lambda start, count, parts: Work("c", range(start, start + count), parts),
    st.integers(1, 12),
    st.integers(1, 8),
    st.frozensets(st.sampled_from("abc"), min_size=1),
)


def cells(work):
    return list(product(work.replications, work.parts))


@settings(max_examples=200)
@given(works, st.lists(works, max_size=5))
def test_without_is_the_difference_of_sets(wanted, done):
    left = [cell for work in wanted.without(done) for cell in cells(work)]
    assert sorted(left) == sorted(set(cells(wanted)).difference(*map(cells, done)))


def test_a_hundred_million_replications_are_one_range():
    parts = frozenset("ab")
    left = Work("c", range(1, 10**8), parts).without([Work("c", range(1, 5), parts)])
    assert left == [Work("c", range(5, 10**8), parts)]


def test_a_receipt_name_gives_back_its_batch():
    batch = Batch("c", 3, 40, "0a1b", 2, 1500, "ffe0")
    assert Batch.from_receipt_name("c", batch.receipt_name) == batch
