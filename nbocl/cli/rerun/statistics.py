"""Statistics of a row of numbers a frame, in memory that does not grow with the frames."""

import numpy as np
from numpy.typing import NDArray

from ...model.arrays import Floats


class Moments:
    """The mean and the standard deviation, by Welford's update, which keeps its digits under a large mean."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.count, self.mean, self._squares = 0, np.zeros(shape), np.zeros(shape)

    def add(self, values: Floats) -> None:
        self.count += 1
        step = values - self.mean
        self.mean += step / self.count
        self._squares += step * (values - self.mean)

    @property
    def spread(self) -> Floats:
        """The root of the mean squared distance from the mean."""
        return np.sqrt(self._squares / self.count)


class Blocks:
    """Means over runs of frames. When the room, an even number of runs, is used up, neighbours merge.

    Attributes:
        length: The frames in each run, of which the last may have fewer.
    """

    def __init__(self, width: int, room: int) -> None:
        self.length, self._count, self._sums = 1, 0, np.zeros((room, width))

    def add(self, values: Floats) -> None:
        room = len(self._sums)
        if self._count == room * self.length:
            self._sums[: room // 2] = self._sums[::2] + self._sums[1::2]
            self._sums[room // 2 :] = 0
            self.length *= 2
        self._sums[self._count // self.length] += values
        self._count += 1

    def means(self, columns: NDArray | list[int]) -> Floats:
        """Return a row for each run."""
        sizes = np.minimum(self._count - np.arange(0, self._count, self.length), self.length)
        return self._sums[: len(sizes), columns] / sizes[:, None]
