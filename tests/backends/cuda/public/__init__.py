"""The tests of the public functions once more, with all of their data moved to a GPU."""
