"""Reading on one thread while another computes."""

import itertools
from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TypeVar

Item = TypeVar("Item")


def in_blocks(items: Generator[Item, None, None], size: int) -> Generator[list[Item], None, None]:
    """Yield a generator's items in lists of up to this size. An error comes after the items before it."""
    with closing(items):
        while True:
            block: list[Item] = []
            try:
                block.extend(itertools.islice(items, size))
            except Exception:
                if block:
                    yield block
                raise
            if not block:
                return
            yield block


def read_ahead(items: Generator[Item, None, None], depth: int = 4) -> Generator[Item, None, None]:
    """Yield a generator's items, made on a second thread that stays at most ``depth`` items ahead.

    An error is raised only after the items before it have been yielded. No item may be None.
    """
    with ThreadPoolExecutor(1, "nbocl-reader") as reader:
        coming = deque(reader.submit(next, items, None) for _ in range(depth))
        try:
            while (item := coming.popleft().result()) is not None:
                coming.append(reader.submit(next, items, None))
                yield item
        finally:
            for future in coming:
                future.cancel()
            reader.submit(items.close).result()
