"""/v1/density: the posterior beyond the sample."""

from typing import Self

from pydantic import Field, model_validator

from normtrace_service import bodies
from normtrace_service.bodies import Body
from normtrace_service.core.context import Context, Samples
from normtrace_service.questions.question import Question, about_samples
from normtrace_service.questions.solving import solve
from normtrace_service.schemas.common import Double
from normtrace_service.schemas.replies import Heading, Point
from normtrace_service.schemas.requests import Data, Factor, Finite, Series, Solver, example


class DensityRequest(Factor, Solver, Data):
    """Give `new_losses`, `floor`, or both."""

    model_config = example(losses=[0, 1, 3], divergence="kl", lam=1, new_losses=[-0.5, 2], floor=-1)

    new_losses: Series | None = Field(None, description="The losses at which to give dP/dQ.")
    floor: Finite | None = Field(
        None,
        description="A loss that no model can go below (above, with sense `max`), from which "
        "to give `rejection_constant`.",
    )

    @model_validator(mode="after")
    def _asks_something(self) -> Self:
        if not self.given("new_losses", "floor"):
            raise ValueError("give `new_losses`, `floor`, or both")
        return self


class DensityReply(Point, Heading):
    """The solution at one λ, and its density beyond the sample."""

    density: list[Double] | None = None
    """dP/dQ at each of `new_losses`."""
    log_density: list[Double | None] | None = None
    """Its logarithm. A null entry means −∞: the density is exactly 0."""
    rejection_constant: Double | None = None
    """With `floor`: the largest density. Accept a draw from Q with chance density / this."""


@about_samples
def get_density(request: DensityRequest, samples: Samples, context: Context) -> Body:
    """dP/dQ at losses outside the sample, and the constant for rejection sampling."""
    new = request.new_losses
    context.settings.enforce("max_json_probabilities", 0 if new is None else 2 * len(new))
    solution = solve(samples, request, *request.choice)
    body = bodies.solution_body(samples.id, solution)
    if new is not None:
        body |= {"density": solution.density(new), "log_density": solution.log_density(new)}
    if request.floor is not None:
        body["rejection_constant"] = solution.rejection_constant(request.floor)
    return body


DENSITY = Question("/density", DensityRequest, DensityReply, get_density)
