"""Tells whether a change between two snapshots touches the tests."""

from landlordd.spec.testfiles import MAX_SETTINGS_BYTES, changes_test_settings, is_test_file, may_hold_test_settings
from landlordd.store.snapshots.repository import Change, Repository


def touches_tests(snapshots: Repository, change: Change) -> bool:
    if is_test_file(change.path):
        return True
    if not may_hold_test_settings(change.path):
        return False
    versions = (change.old, change.new)
    if any(item and item.size > MAX_SETTINGS_BYTES for item in versions):
        return True
    old, new = (snapshots.read(item.oid) if item else None for item in versions)
    return changes_test_settings(change.path, old, new)
