import unittest

from todo.validation import Invalid, parse


class ParseTest(unittest.TestCase):
    def test_a_whole_todo_is_trimmed_and_not_done(self):
        self.assertEqual(parse(b'{"id": 3, "title": " Buy milk "}'), {"title": "Buy milk", "done": False})

    def test_a_partial_todo_holds_only_what_was_given(self):
        self.assertEqual(parse(b'{"done": true}', partial=True), {"done": True})

    def test_a_bad_body_names_its_fault(self):
        faults = {
            b"{": "not JSON",
            b"[]": "object",
            b"{}": "title",
            b'{"title": " "}': "title",
            b'{"title": "%s"}' % (b"x" * 201): "title",
            b'{"title": "x", "done": 1}': "done",
            b'{"title": "x", "colour": "red"}': "colour",
        }
        for body, words in faults.items():
            with self.subTest(body), self.assertRaisesRegex(Invalid, words):
                parse(body)
