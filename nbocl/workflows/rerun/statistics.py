"""Statistics over frames, in memory that does not grow with the number of frames."""

import numpy as np
from numpy.typing import NDArray

from ...model import Floats


class RunningMean:
    """The mean and standard deviation, by the stable update of Welford, Technometrics 4, 419 (1962)."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count, self.mean, self._squares = 0, np.zeros(shape), np.zeros(shape)

    def add(self, values: Floats) -> None:
        self.count += 1
        step = values - self.mean
        self.mean += step / self.count
        self._squares += step * (values - self.mean)

    @property
    def standard_deviation(self) -> Floats:
        return np.sqrt(self._squares / self.count)


class BlockAverages:
    """Means over blocks of frames. When all ``max_blocks``, an even number, are full, neighbours merge.

    Attributes:
        length: The frames in each block, of which the last may have fewer.
    """

    def __init__(self, width: int, max_blocks: int) -> None:
        self.length, self._count, self._sums = 1, 0, np.zeros((max_blocks, width))

    def add(self, values: Floats) -> None:
        max_blocks = len(self._sums)
        if self._count == max_blocks * self.length:
            self._sums[: max_blocks // 2] = self._sums[::2] + self._sums[1::2]
            self._sums[max_blocks // 2 :] = 0
            self.length *= 2
        self._sums[self._count // self.length] += values
        self._count += 1

    def means(self, columns: NDArray | list[int]) -> Floats:
        """Return a row for each block."""
        sizes = np.minimum(self._count - np.arange(0, self._count, self.length), self.length)
        return self._sums[: len(sizes), columns] / sizes[:, None]
