from itertools import combinations

from hypothesis import given
from hypothesis import strategies as st

from syncledger.console.layout import arrange

NODES = "abcdefghijkl"


@given(st.lists(st.tuples(st.sampled_from(NODES), st.sampled_from(NODES)), max_size=16))
def test_no_nodes_overlap_and_no_edge_passes_over_a_column(edges):
    places = arrange(NODES, edges)
    assert sorted(places) == list(NODES)
    assert all(one[0] != other[0] or abs(one[1] - other[1]) >= 1 for one, other in combinations(places.values(), 2))
    assert all(abs(places[source][0] - places[target][0]) <= 1 for source, target in edges)
