"""The solver as one PyTorch operation."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from normtrace._layers import forward
from normtrace._layers.derivatives import Pullback
from normtrace._layers.operands import Framework
from normtrace._layers.question import Answer, Question
from normtrace.torch._support import Support

_NAME = "normtrace::solve"
torch.library.define(
    _NAME,
    "(Tensor values, Tensor? logs, Tensor parameter,"
    " str kind, str divergence, float? alpha, str sense, bool has_weights) -> Tensor[]",
)


def _run(values: Tensor, logs: Tensor | None, parameter: Tensor, *question: Any) -> list[Tensor]:
    arrays = [None if own is None else own.numpy(force=True) for own in (values, logs, parameter)]
    tables = forward.answer(Question(*question), *arrays)
    tensors = [torch.from_numpy(table).contiguous() for table in tables]
    return tensors if values.is_cpu else [own.to(values.device) for own in tensors]


def _shapes(values: Tensor, logs: Tensor | None, parameter: Tensor, *question: Any) -> list[Tensor]:
    return [values.new_empty(shape) for shape in Question(*question).shapes(values.shape)]


torch.library.impl(_NAME, "default", _run)
torch.library.register_fake(_NAME, _shapes)


class _Solve(torch.autograd.Function):
    """An operator's own `register_autograd` would not work under `torch.func`."""

    @staticmethod
    def forward(*arguments: Any) -> tuple[Tensor, ...]:
        return tuple(torch.ops.normtrace.solve.default(*arguments))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.question = Question(*inputs[3:])
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs[:3], *output)
        ctx.save_for_forward(*inputs[:3], *output)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        question, saved, wanted = ctx.question, ctx.saved_tensors, ctx.needs_input_grad[:3]
        operands, answer, given = saved[:3], Answer(*saved[3:]), Answer(*cotangents)
        gradients: list[Tensor | None]
        if all(own is None for own in cotangents):
            gradients = [None] * 3
        elif question.kind == "entmax" and (support := Support.of(answer.probabilities)):
            packed = support.probabilities  # entmax's gradient needs only the logits' shape
            pull = Pullback(torch, question, (packed, *operands[1:]), Answer(packed), wanted)
            gradients = pull(Answer(support.pack(given.probabilities)))
            gradients[0] = support.unpack(gradients[0], saved[0].shape) if wanted[0] else None
        else:
            gradients = Pullback(torch, question, operands, answer, wanted)(given)
        return *gradients, *[None] * len(question)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor, ...]:
        def gradients(*cotangents: Tensor) -> list[Tensor]:
            return [own for own in pull(Answer(*cotangents)) if own is not None]

        # PyTorch turns forward mode off here, so `jacfwd` of `jacfwd` would silently miss terms.
        with forward_ad._set_fwd_grad_enabled(True):
            saved = [
                None if own is None else forward_ad.unpack_dual(own).primal
                for own in ctx.saved_tensors
            ]
            wanted = [own is not None for own in tangents[:3]]
            pull = Pullback(torch, ctx.question, saved[:3], Answer(*saved[3:]), wanted)
            _, transpose = torch.func.vjp(gradients, *map(torch.zeros_like, saved[3:]))
            return tuple(transpose([own for own in tangents if own is not None]))

    @staticmethod
    def vmap(info: Any, dims: tuple[int | None, ...], *arguments: Any) -> tuple[Any, int]:
        """The batch is one more axis of rows."""
        values, logs, parameter = (
            None if own is None else own[None] if dim is None else own.movedim(dim, 0)
            for own, dim in zip(arguments[:3], dims, strict=False)
        )
        assert values is not None
        values = values.expand(info.batch_size, *values.shape[1:])
        return _Solve.apply(values, logs, parameter, *arguments[3:]), 0


# `apply` would work this out anew at each call, which takes as long as a small solve.
_Solve.forward.__signature__ = inspect.signature(_Solve.forward)  # type: ignore[attr-defined]


@torch.compiler.allow_in_graph  # Dynamo cannot follow a function that has a forward mode
def _apply(*arguments: Any) -> Any:
    return _Solve.apply(*arguments)


def _solve(question: Question, *operands: Tensor | None) -> Sequence[Tensor]:
    return tuple(_apply(*operands, *question))


def _convert(given: Any, beside: Tensor | None, dtype: Any) -> Tensor:
    if not isinstance(given, Tensor):
        return torch.tensor(given, dtype=dtype, device=None if beside is None else beside.device)
    moved = given if beside is None else given.to(beside.device)
    return moved if dtype in (None, given.dtype) else moved.to(dtype)


def _kind_of(tensor: Tensor) -> str:
    if tensor.is_floating_point():
        return "real"
    return "complex" if tensor.is_complex() else "bool" if tensor.dtype == torch.bool else "integer"


TORCH = Framework(
    xp=torch,
    axis_name="dim",
    convert=_convert,
    full=lambda shape, number, like: torch.full(
        shape, number, dtype=like.dtype, device=like.device
    ),
    kind_of=_kind_of,
    default_float=torch.get_default_dtype,
    detach=torch.detach,
    take=lambda table, index: table.gather(-1, index.long()),
    solve=_solve,
)
