from collections import OrderedDict, namedtuple

import numpy as np
import pytest

import ngraph as ng
from ngraph.util import trees

Pair = namedtuple("Pair", "left right")


class Tagged(trees.Branching):
    def __init__(self, value, tag):
        self.value, self.tag = value, tag

    def _children(self):
        return {"value": self.value}, self.tag

    @classmethod
    def _from_children(cls, children, extra):
        return cls(children["value"], extra)


def structure_of(tree):
    return trees.flatten(tree)[1]


def test_a_tree_is_rebuilt_with_its_own_types_and_order():
    tree = {"b": [1, (2,)], "a": Pair(None, OrderedDict(x="text")), "empty": {}}
    leaves, structure = trees.flatten(tree)

    assert leaves == [1, 2, "text"]
    assert structure.paths() == ["b/0", "b/1/0", "a/right/x"]
    assert repr(structure.build(leaves)) == repr(tree)


def test_a_lone_value_is_a_leaf_and_none_has_no_leaves():
    assert trees.flatten(3) == ([3], trees.LEAF)
    assert trees.flatten(None)[0] == []
    assert trees.map_leaves(str, None) is None


def test_is_leaf_stops_the_descent():
    assert trees.flatten([(1, 2), 3], lambda part: isinstance(part, tuple))[0] == [(1, 2), 3]


def test_a_branching_class_keeps_what_is_no_child():
    doubled = trees.map_leaves(lambda x: 2 * x, Tagged([1, 2], "tag"))

    assert (doubled.value, doubled.tag) == ([2, 4], "tag")


def test_structures_are_equal_only_if_they_build_the_same_tree():
    different = [[0], (0,), {0: 0}, {"a": 0}, [[0]], [None], [0, 0], Tagged(0, "a"), Tagged(0, "b")]

    assert len({structure_of(tree) for tree in different * 2}) == len(different)
    assert structure_of({"a": [1]}) == structure_of({"a": [2]})


def test_leaves_of_matches_dicts_by_key_and_sequences_by_position():
    structure = structure_of({"a": Pair(0, 0), "b": 0})

    assert structure.leaves_of({"b": [3], "a": [1, 2]}, "x") == [1, 2, [3]]


def test_a_part_that_spreads_serves_all_leaves_below_it():
    structure = structure_of(([0, 0], {"a": 0}))

    assert structure.leaves_of((None, {"a": 1}), "x", lambda p: p is None) == [None, None, 1]


@pytest.mark.parametrize(
    ("tree", "message"),
    [
        ({}, "grads has no entry 'a'"),
        ({"a": [1, 2], "b": 3}, "grads has an unexpected entry 'b'"),
        ({"a": [1]}, "grads has no entry 'a/1'"),
        ({"a": [1, 2, 3]}, "grads has an unexpected entry 'a/2'"),
        ({"a": 1}, "grads should have a list at 'a', not a tensor"),
        (None, "grads should have a dict at the top, not None"),
    ],
)
def test_a_mismatch_names_its_path(tree, message):
    with pytest.raises(ValueError, match=message):
        structure_of({"a": [0, 0]}).leaves_of(tree, "grads")


def test_labels_name_each_leaf():
    assert trees.labelled("xs", trees.LEAF) == ["xs"]
    assert trees.labelled("xs", structure_of({"a": [0]})) == ["xs 'a/0'"]


def test_the_public_functions_take_trees_apart_and_put_them_together():
    tree = {"b": [1, None, (2, 3)], "a": 4}
    leaves, structure = ng.tree.flatten(tree)

    assert leaves == ng.tree.leaves(tree) == [1, 2, 3, 4]
    assert ng.tree.paths(tree) == ["b/0", "b/2/0", "b/2/1", "a"]
    assert ng.tree.unflatten(structure, "wxyz") == {"b": ["w", None, ("x", "y")], "a": "z"}
    assert ng.tree.structure(tree) == structure
    assert ng.tree.leaves(tree, lambda x: isinstance(x, tuple)) == [1, (2, 3), 4]
    assert ng.tree.reduce(max, tree) == 4 and ng.tree.reduce(max, tree, 9) == 9
    with pytest.raises(ValueError, match="has 4 leaves, but 5 were given"):
        ng.tree.unflatten(structure, range(5))


def test_the_public_map_matches_dicts_by_key():
    tree, other = {"a": 1, "b": [2]}, {"b": [20], "a": 10}

    assert ng.tree.map(lambda x, y: x + y, tree, other) == {"a": 11, "b": [22]}
    assert ng.tree.map_with_path(lambda path, x: path * x, tree) == {"a": "a", "b": ["b/0b/0"]}
    with pytest.raises(ValueError, match="tree 2 has no entry 'b'"):
        ng.tree.map(max, tree, {"a": 1})


def test_a_sparse_gradient_is_one_leaf_of_a_public_tree():
    rows = {"w": ng.IndexedSlices(np.array([2.0, 4.0]), np.array([1, 3]), (4,))}

    assert ng.tree.paths(rows) == ["w"]
    assert np.asarray(ng.tree.map(lambda a, b: a * 0.5 + b, rows, rows)["w"]).tolist() == [
        0,
        3,
        0,
        6,
    ]
