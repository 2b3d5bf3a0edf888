import unittest

from bills import split


class SplitTest(unittest.TestCase):
    def test_even_split(self):
        self.assertEqual(split(90, 3), [30, 30, 30])
