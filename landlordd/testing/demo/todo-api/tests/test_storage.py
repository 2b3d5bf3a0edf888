import tempfile
import unittest

from todo.storage import NotFound, Store, Todo


class StoreTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.path = f"{folder.name}/todos.db"
        self.store = Store(self.path)

    def test_todos_outlive_the_store(self):
        added = [self.store.add("Buy milk"), self.store.add("Bob's bill", done=True)]
        self.assertEqual(Store(self.path).all(), added)

    def test_an_update_changes_only_what_is_given(self):
        milk, bread = self.store.add("Buy milk"), self.store.add("Buy bread")
        self.store.update(milk.id, done=True)
        self.assertEqual(self.store.all(), [Todo(milk.id, "Buy milk", True), bread])

    def test_a_missing_todo_is_not_found(self):
        for action in (self.store.get, self.store.update, self.store.delete):
            with self.assertRaises(NotFound):
                action(7)

    def test_an_id_is_never_used_twice(self):
        old = self.store.add("Old")
        self.store.delete(old.id)
        self.assertNotEqual(self.store.add("New").id, old.id, "a deleted todo's id was used again")
