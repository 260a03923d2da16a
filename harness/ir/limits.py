"""How large a stored case may be."""

MOST_ELEMENTS = 2**20  # in one storage or view
MOST_ELEMENTS_IN_ALL = 2**23
MOST_DIMS = 16
MOST_PARTS = 256  # steps, inputs, storages or calls
MOST_BLOCK_DEPTH = 8
MOST_NESTING = 160  # of a step's arguments; Python's parser stops at 200
MOST_THREADS = 64
LARGEST_NUMBER = 2**31


class TooLargeError(ValueError):
    """A case, or a part of one, is beyond these limits."""


def at_most(number: int, limit: int, what: str) -> None:
    if number > limit:
        raise TooLargeError(f"{what} may be at most {limit:,}")
