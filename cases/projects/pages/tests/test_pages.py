import unittest

from pages import page, page_count, slug


class Pages(unittest.TestCase):
    def test_a_partial_page_counts(self) -> None:
        self.assertEqual(page_count(25, 10), 3)

    def test_an_empty_list_has_one_page(self) -> None:
        self.assertEqual(page_count(0, 10), 1)

    def test_the_first_page_is_number_one(self) -> None:
        self.assertEqual(page("abcde", 1, 2), ["a", "b"])

    def test_a_slug_joins_words(self) -> None:
        self.assertEqual(slug("Two Words"), "two-words")
