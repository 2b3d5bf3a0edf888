"""A job's files as git objects, with diffs and merges of them. Other packages use them through `Snapshots`."""

from landlordd.store.snapshots.facade import Snapshots
from landlordd.store.snapshots.merges import Conflict, Merge
from landlordd.store.snapshots.objects import DamagedStore
from landlordd.store.snapshots.trees import Change, Item

__all__ = ["Change", "Conflict", "DamagedStore", "Item", "Merge", "Snapshots"]
