"""Ridge regression that learns a batch at a time, and slowly forgets."""

import numpy as np

from shorttail.forecast import Floats

_SHRINKAGE = 0.003
_PRIOR_ROWS = 20


class Regression:
    """One regression for each horizon, side by side. It starts from the weights given."""

    def __init__(self, prior: Floats) -> None:
        self._prior = self._weights = prior
        # Single precision halves its memory, and the shrinkage dwarfs what that loses.
        self._gram = np.zeros((*prior.shape, prior.shape[1]), dtype=np.float32)
        self._moments = np.zeros_like(prior)
        self._largest = np.zeros_like(prior)
        self._rows = 0.0

    def predict(self, features: Floats) -> Floats:
        if self._rows:
            # A feature that has always been tiny can have a huge weight, of either sign. That
            # weight says nothing about a burst, in which the feature is a hundred times as large.
            features = features.clip(-self._largest[:, None], self._largest[:, None])
        return (features @ self._weights[:, :, None])[:, :, 0]

    def learn(self, features: Floats, outcomes: Floats, keep: float) -> None:
        transposed = features.swapaxes(1, 2)
        self._gram[:] = keep * self._gram + transposed @ features
        self._moments = keep * self._moments + (transposed @ outcomes[:, :, None])[:, :, 0]
        self._largest = np.maximum(keep * self._largest, abs(features).max(1))
        self._rows = keep * self._rows + features.shape[1]
        # In proportion to each feature's own size, so that the scale of the traffic is no setting.
        pull = (
            self._gram.diagonal(axis1=1, axis2=2) * (_SHRINKAGE + _PRIOR_ROWS / self._rows) + 1e-9
        )
        matrix = self._gram + pull[:, :, None] * np.eye(pull.shape[1])
        pulled = self._moments + pull * self._prior
        self._weights = np.linalg.solve(matrix, pulled[:, :, None])[:, :, 0].astype(np.float64)
