"""What all linear models have, however they were fitted."""

from typing import Any

from fastreg._base.arrays import Floats
from fastreg._models.common.model import Model
from fastreg._saving.result import read_only


class LinearModel(Model):
    """A base for results that predict ``X @ coef + intercept``, with features for X if mapped."""

    __slots__ = ()

    @property
    def coef(self) -> Floats:
        """The coefficients, of shape (n,) if y was a vector, and otherwise (n, p)."""
        coef = self._predictor().coef
        return read_only(coef[:, 0] if self._metadata().is_vector else coef)

    @property
    def features(self) -> Any:
        """The bound feature map, or None. With one, `coef` has a row for each of its features."""
        features = self._metadata().features
        return features and features.map

    def _describe(self, counts: dict[str, int], shown: list[str], words: dict[str, Any]) -> str:
        mapping = {} if self.features is None else {"features": repr(self.features)}
        return super()._describe({**counts, "feature": len(self.coef)}, shown, mapping | words)
