"""The tests. Only `tests.support` is meant to be imported."""
