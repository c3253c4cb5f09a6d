"""How the amount of an event becomes the weight of its cell."""

from dataclasses import dataclass

import numpy as np

from .._storage._schema import stored


@stored("confidence")
@dataclass(frozen=True)
class Confidence:
    """A pair whose amounts add up to a has the weight 1 + strength * log2(1 + a / typical_amount).

    `plain_amount` is what a later event counts for if it comes without an amount.
    """

    strength: float
    typical_amount: float
    plain_amount: float

    def weights(self, amounts: np.ndarray) -> np.ndarray:
        return 1 + self.strength * np.log2(1 + amounts / self.typical_amount)
