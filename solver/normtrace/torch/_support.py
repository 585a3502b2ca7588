"""Sparse rows, packed to the width of their widest support, for a quick backward pass."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from normtrace._layers.forward import find_support

_WORTH_PACKING = 1 << 16  # samples


class Support(NamedTuple):
    columns: Tensor  # [..., width]; a short row is filled up with column 0
    probabilities: Tensor  # at those columns, and 0 where a row was filled up

    @classmethod
    def of(cls, probabilities: Tensor) -> "Support | None":
        """None if little is gained, or if the tensor is being traced, and so has no values."""
        is_plain = type(probabilities) is Tensor and probabilities.is_cpu
        if not is_plain or torch.func.debug_unwrap(probabilities) is not probabilities:
            return None
        *rows, size = probabilities.shape
        if probabilities.numel() < _WORTH_PACKING or get_proxy_mode():
            return None
        found = find_support(probabilities.numpy(force=True).reshape(-1, size))
        if found is None:
            return None
        places, counts = found
        is_real = np.arange(counts.max()) < counts[:, None]
        table = np.zeros(is_real.shape, np.int64)
        table[is_real] = places - (size * np.arange(len(counts))).repeat(counts)
        columns, kept = (
            torch.from_numpy(own).view(*rows, own.shape[1]) for own in (table, is_real)
        )
        return cls(columns, probabilities.gather(-1, columns) * kept)

    def pack(self, table: Tensor) -> Tensor:
        return table.gather(-1, self.columns)

    def unpack(self, packed: Tensor, shape: tuple[int, ...]) -> Tensor:
        return packed.new_zeros(shape).scatter_add_(-1, self.columns, packed)
