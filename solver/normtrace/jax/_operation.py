"""The solver as one JAX operation."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.custom_derivatives import SymbolicZero

from normtrace._layers import forward
from normtrace._layers.derivatives import Pullback
from normtrace._layers.operands import Framework
from normtrace._layers.question import Answer, Question


def _run(question: Question, *operands: Array | None) -> list[Any]:
    return forward.answer(question, *(None if own is None else np.asarray(own) for own in operands))


def _call(question: Question, values: Array, logs: Array | None, parameter: Array) -> list[Array]:
    operands = values, logs, parameter
    if not any(isinstance(own, jax.core.Tracer) for own in operands):
        # A callback would be compiled for each call, and would hide the class of an error.
        return [jax.device_put(table, values.sharding) for table in _run(question, *operands)]
    shapes = [jax.ShapeDtypeStruct(shape, values.dtype) for shape in question.shapes(values.shape)]
    run = partial(_run, question)
    return list(jax.pure_callback(run, shapes, *operands, vmap_method="broadcast_all"))


_solve = jax.custom_jvp(_call, nondiff_argnums=(0,))


def _push_forward(
    question: Question, operands: Sequence[Any], tangents: Sequence[Any]
) -> tuple[list[Array], list[Array]]:
    answer = _solve(question, *operands)
    wanted = [own is not None and not isinstance(own, SymbolicZero) for own in tangents]
    pull = Pullback(jnp, question, operands, Answer(*answer), wanted)

    def gradients(*cotangents: Array) -> list[Array]:
        return [own for own in pull(Answer(*cotangents)) if own is not None]

    given = [own for own, is_wanted in zip(tangents, wanted, strict=True) if is_wanted]
    return answer, list(jax.linear_transpose(gradients, *answer)(given))


_solve.defjvp(_push_forward, symbolic_zeros=True)


def _kind_of(array: Array) -> str:
    kinds = {"real": jnp.floating, "integer": jnp.integer, "bool": jnp.bool_}
    return next((name for name in kinds if jnp.issubdtype(array.dtype, kinds[name])), "complex")


JAX = Framework(
    xp=jnp,
    axis_name="axis",
    convert=lambda given, beside, dtype: jnp.asarray(given, dtype),
    full=lambda shape, number, like: jnp.full(shape, number, like.dtype),
    kind_of=_kind_of,
    default_float=lambda: jnp.result_type(float),
    detach=jax.lax.stop_gradient,
    take=lambda table, index: jnp.take_along_axis(table, index, -1),
    solve=_solve,
)
