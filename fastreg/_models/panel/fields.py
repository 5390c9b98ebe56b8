"""What a `FixedEffectsFit` or an `IVFit` holds, and how that is saved."""

from typing import Any, NamedTuple

from fastreg._base.arrays import Floats
from fastreg._linalg.solution import LinearPredictor
from fastreg._models.common.metadata import Metadata
from fastreg._models.linear import fields as linear_fields
from fastreg._models.linear.fields import LinearFields
from fastreg._models.panel.columns import Roles
from fastreg._models.panel.effects import Effects
from fastreg._models.panel.two_stage import FeatureRoles, FirstStage
from fastreg._saving.state import State, require


def features_of(roles: Roles) -> FeatureRoles:
    """Return where the columns of each role lie in the matrix that is fitted."""
    return FeatureRoles(
        *map(roles.features_of, (roles.regressors, roles.endogenous, roles.instruments))
    )


class PanelFields(NamedTuple):
    """`slopes` is the fit of the demeaned rows, and with instruments that of their second stage.

    Its R² is that of the whole model.
    """

    slopes: LinearFields
    metadata: Metadata
    roles: Roles
    effects: Effects | None
    r2_within: Floats
    first_stage: FirstStage | None

    @property
    def predictor(self) -> LinearPredictor:
        """The model of the regressors as they were given, but for the effects."""
        if not self.effects:
            return self.slopes.predictor
        origin, own = self.effects.table[-1], self.slopes.predictor
        regressors = self.roles.features_of(self.roles.regressors)
        return own._replace(origin=origin[regressors], level=origin[-len(own.level) :].copy())

    @property
    def coefficient_names(self) -> tuple[str, ...]:
        """Those of the regressors. Where X had none, they go by its columns' positions."""
        columns = tuple(map(self.roles.name, self.roles.regressors))
        return self.metadata.names._replace(columns=columns).features or ()

    def state(self) -> dict[str, Any]:
        """Return built-in types and arrays."""
        gram = self.slopes.solution.gram
        assert gram
        return linear_fields.state_of(self.slopes._replace(metadata=self.metadata)) | {
            "subtracted": gram.subtracted,
            "roles": self.roles.state(),
            "effects": self.effects and self.effects.state(),
            "r2_within": self.r2_within,
            "first_stage": self.first_stage and self.first_stage.state(),
        }

    @classmethod
    def restore(cls, state: State, has_instruments: bool) -> "PanelFields":
        """Undo `state`."""
        slopes, roles = linear_fields.restore(state), Roles.restore(state.part("roles"))
        (n, p), features, gram = (
            slopes.predictor.coef.shape,
            features_of(roles),
            slopes.solution.gram,
        )
        roles.names.check(width := len(roles.features_of(roles.numeric)), p)
        require(
            len(features.regressors) == n and bool(roles.endogenous) == has_instruments, "roles"
        )
        require(gram and state.has("options") and (roles.absorbed or has_instruments), "moments")
        assert gram
        kept = gram._replace(subtracted=state.array("subtracted", n + 1 + p))
        slopes = slopes._replace(solution=slopes.solution._replace(kept=kept))
        effects = first_stage = None
        require(state.has("effects") == bool(roles.absorbed), "effects")
        require(state.has("first_stage") == has_instruments, "first_stage")
        if roles.absorbed:
            effects = Effects.restore(state.part("effects"), len(roles.absorbed), width, p)
            slopes = slopes._replace(n_absorbed=effects.connections.rank())
        if has_instruments:
            first_stage = FirstStage.restore(state.part("first_stage"), features, p)
        return cls(
            slopes, slopes.metadata, roles, effects, state.array("r2_within", p), first_stage
        )
