import json
import tempfile
import threading
import unittest
from contextlib import closing
from http.client import HTTPConnection

from todo.server import Server
from todo.storage import Store


class ServerTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.server = Server(Store(f"{folder.name}/todos.db"), port=0)
        self.addCleanup(self.server.server_close)
        threading.Thread(target=self.server.serve_forever, args=[0.01]).start()
        self.addCleanup(self.server.shutdown)

    def ask(self, method, path, body=None):
        with closing(HTTPConnection(*self.server.server_address)) as connection:
            connection.request(method, path, None if body is None else json.dumps(body))
            response = connection.getresponse()
            return response.status, json.loads(response.read() or "null")

    def test_create_read_update_delete(self):
        milk = {"id": 1, "title": "Buy milk", "done": False}
        self.assertEqual(self.ask("POST", "/todos", {"title": "Buy milk"}), (201, milk))
        self.assertEqual(self.ask("GET", "/todos"), (200, [milk]))
        self.assertEqual(self.ask("PATCH", "/todos/1", {"done": True}), (200, milk | {"done": True}))
        self.assertEqual(self.ask("PUT", "/todos/1", {"title": "Tea"}), (200, milk | {"title": "Tea"}))
        self.assertEqual(self.ask("GET", "/todos/1"), (200, milk | {"title": "Tea"}))
        self.assertEqual(self.ask("DELETE", "/todos/1"), (204, None))
        self.assertEqual(self.ask("GET", "/todos"), (200, []))

    def test_each_mistake_has_its_status(self):
        self.assertEqual(self.ask("POST", "/todos", {"title": ""})[0], 400)
        self.assertEqual(self.ask("GET", "/todos/1")[0], 404)
        self.assertEqual(self.ask("GET", "/elsewhere")[0], 404)
        self.assertEqual(self.ask("DELETE", "/todos")[0], 405)
