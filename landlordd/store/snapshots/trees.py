"""Walks, compares and edits trees, reading only the folders that matter."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from landlordd.store.snapshots.objects import EMPTY, FOLDER, Objects, TreeNode


class Item(NamedTuple):
    """An Item is a file or link in a snapshot."""

    path: str
    mode: int
    oid: str
    size: int


class Change(NamedTuple):
    """A Change is a path whose file differs between two snapshots. None stands for no file."""

    path: str
    old: Item | None
    new: Item | None


class Clash(Exception):
    """This exception says that one side has a file at `path`, and the other a folder."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.path = path


def _item(path: str, node: TreeNode) -> Item | None:
    return None if node.mode == FOLDER else Item(path, node.mode, node.oid, node.size)


def walk(objects: Objects, tree: str, prefix: str = "") -> Iterator[Item]:
    for name, node in objects.tree(tree).items():
        if node.mode == FOLDER:
            yield from walk(objects, node.oid, f"{prefix}{name}/")
        else:
            yield Item(prefix + name, node.mode, node.oid, node.size)


def _differing(olds: Mapping[str, TreeNode], news: Mapping[str, TreeNode]) -> list[str]:
    return sorted([name for name, node in news.items() if olds.get(name) != node] + list(olds.keys() - news.keys()))


def compare(
    objects: Objects, old: str, new: str, prefix: str = "", *, old_store: Objects | None = None
) -> Iterator[Change]:
    """`old_store` holds the old tree, if `objects` does not."""
    if old == new:
        return
    olds, news = (old_store or objects).tree(old), objects.tree(new, keep=False)
    for name in _differing(olds, news):
        path, before, after = prefix + name, olds.get(name, EMPTY), news.get(name, EMPTY)
        change = Change(path, _item(path, before), _item(path, after))
        if change.old or change.new:
            yield change
        folders = (EMPTY.oid if change.old else before.oid, EMPTY.oid if change.new else after.oid)
        yield from compare(objects, *folders, f"{path}/", old_store=old_store)


def compare_folders(
    objects: Objects, old: str, new: str, *, old_store: Objects | None = None
) -> Iterator[tuple[str, str]]:
    """Yield the old and the new id of each folder that differs. The empty tree stands for no folder."""
    if old == new:
        return
    yield old, new
    sides = (old_store or objects).tree(old), objects.tree(new, keep=False)
    olds, news = ({name: node for name, node in side.items() if node.mode == FOLDER} for side in sides)
    for name in _differing(olds, news):
        yield from compare_folders(objects, olds.get(name, EMPTY).oid, news.get(name, EMPTY).oid, old_store=old_store)


class TreeBuilder:
    """A TreeBuilder is a tree that is being edited. It reads folders on first use, and writes only changed ones."""

    def __init__(self, objects: Objects, root: TreeNode = EMPTY) -> None:
        self._objects = objects
        self._saved: TreeNode | None = root
        self._children: dict[str, TreeNode | TreeBuilder] = dict(objects.tree(root.oid))

    def _child(self, name: str) -> "TreeNode | TreeBuilder | None":
        child = self._children.get(name)
        if isinstance(child, TreeNode) and child.mode == FOLDER:
            child = self._children[name] = TreeBuilder(self._objects, child)
        return child

    def _find(self, path: str) -> "TreeNode | TreeBuilder | None":
        found: TreeNode | TreeBuilder | None = self
        for name in path.split("/"):
            found = found._child(name) if isinstance(found, TreeBuilder) else None
        return found

    def get(self, path: str) -> Item | None:
        return _item(path, found) if isinstance(found := self._find(path), TreeNode) else None

    def folder(self, path: str) -> "TreeBuilder | None":
        return found if isinstance(found := self._find(path), TreeBuilder) else None

    def paths_in(self, path: str) -> Iterator[str]:
        """Yield the path of the file at `path`, or of every file beneath it."""
        if folder := self.folder(path):
            for name in list(folder._children):
                yield from self.paths_in(f"{path}/{name}")
        else:
            yield path

    def put(self, item: Item) -> None:
        """Add or replace a file. Raises Clash, and then has changed nothing."""
        *names, last = item.path.split("/")
        folder = self
        for depth, name in enumerate(names, 1):
            folder._saved = None
            child = folder._child(name)
            if isinstance(child, TreeNode):
                raise Clash("/".join(names[:depth]))
            folder._children[name] = child = child or TreeBuilder(self._objects)
            folder = child
        if isinstance(folder._child(last), TreeBuilder):
            raise Clash(item.path)
        folder._saved = None
        folder._children[last] = TreeNode(item.mode, item.oid, item.size)

    def remove(self, path: str) -> None:
        """Remove a file, if there is one, and the folders that this leaves empty."""
        name, _, rest = path.partition("/")
        child = self._child(name)
        self._saved = None
        if rest and isinstance(child, TreeBuilder):
            child.remove(rest)
            if not child._children:
                del self._children[name]
        elif not rest and isinstance(child, TreeNode):
            del self._children[name]

    def save(self) -> TreeNode:
        if self._saved is None:
            children = self._children.items()
            nodes = {name: child.save() if isinstance(child, TreeBuilder) else child for name, child in children}
            self._saved = self._objects.add_tree(nodes)
        return self._saved
