"""One representation of a decision tree, to and from which each library's format is converted."""

from collections.abc import Iterator
from dataclasses import dataclass

MAX_THRESHOLD = 1e38  # the threshold between missing and present values; JSON has no infinity


@dataclass(slots=True)
class Leaf:
    value: float
    cover: float  # its weight in TreeSHAP


@dataclass(slots=True)
class Split:
    column: int
    threshold: float  # values up to and including it go left; unused in a categorical split
    left_levels: tuple[int, ...] | None  # the category codes that go left; None in a numeric split
    missing_left: bool
    left: Node
    right: Node


type Node = Leaf | Split


def iterate_nodes(root: Node) -> Iterator[Node]:
    """Yield the nodes in preorder."""
    stack = [root]
    while stack:
        yield (node := stack.pop())
        if isinstance(node, Split):
            stack += [node.right, node.left]


def list_leaves(root: Node) -> list[Leaf]:
    return [node for node in iterate_nodes(root) if isinstance(node, Leaf)]


def list_splits(root: Node) -> list[Split]:
    return [node for node in iterate_nodes(root) if isinstance(node, Split)]


def sum_cover(root: Node) -> float:
    return sum(leaf.cover for leaf in list_leaves(root))
