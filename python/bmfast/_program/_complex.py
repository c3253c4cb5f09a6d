"""An objective of a complex matrix, evaluated as real objectives by their own fused kernels."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from .._checks import Array
from ..operators._adjoint import Adjoint, Combination, Mirrored
from ..operators._embedding import Embedding
from ..operators._real_parts import RealParts
from ._function import Evaluation, Function
from ._preconditioners import Whitening

Pair = tuple[Array, Array]


class EmbeddedEvaluation(Evaluation):
    """The sum of one real objective for the measurements' real parts, and perhaps one for the imaginary.

    With `hermitian`, the second is 0 at X and along a PSD program's every direction, and is left out.
    """

    def __init__(
        self,
        function: Function,
        operator: RealParts,
        terms: Sequence[Function],
        U: Array,
        V: Array,
        *,
        hermitian: bool,
    ) -> None:
        assert operator.form
        self.function, self.U, self.V, self._hermitian = function, U, V, hermitian
        self._operator = operator
        embeddings = operator.form.embedding, operator.form.embedding.imaginary
        self._terms: list[tuple[Embedding, Evaluation]] = [
            (embedding, f.at(*embedding.factors(U, V)))
            for embedding, f in zip(embeddings, terms[:1] if hermitian else terms, strict=False)
        ]
        self.value = sum(term.value for _, term in self._terms)

    @property
    def cancelled(self) -> float:
        return sum(term.cancelled for _, term in self._terms)

    def gradient_matrix(self) -> Adjoint:
        first, *others = (embedding.gradient(term.gradient_matrix()) for embedding, term in self._terms)
        if others:
            return Combination([(1.0, G) for G in (first, *others)])
        return Mirrored(first) if self._hermitian else first

    @cached_property
    def _gradients(self) -> Pair:
        return _summed(embedding.gathered(*term.gradients()) for embedding, term in self._terms)

    def gradients(self) -> Pair:
        return self._gradients

    def check_gradient(self, harmless: float) -> None:
        for _, term in self._terms:
            term.check_gradient(harmless)

    def residuals(self) -> Array:
        parts = [term.residuals() for _, term in self._terms]
        return parts[0] + 1j * parts[1] if len(parts) > 1 else parts[0]

    def hessian_vector(self, A: Array, B: Array) -> Pair:
        return _summed(
            embedding.gathered(*term.hessian_vector(*embedding.factors(A, B)))
            for embedding, term in self._terms
        )

    def hessian_form(self, A: Array, B: Array) -> float:
        return sum(term.hessian_form(*embedding.factors(A, B)) for embedding, term in self._terms)

    def curvature(self, L: Array, R: Array) -> float:
        return sum(term.curvature(*embedding.factors(L, R)) for embedding, term in self._terms)

    def radial_curvature(self) -> float:
        return sum(term.radial_curvature() for _, term in self._terms)

    def diagonal(self) -> Pair:
        return _summed(embedding.diagonals(*term.diagonal()) for embedding, term in self._terms)

    def whitening(self) -> Whitening | None:
        grams = self._operator.rough_grams()
        return grams and Whitening(*grams, self._terms[0][1].mean_curvature())

    def support(self, share: float) -> float:
        return sum(term.support(share) for _, term in self._terms)


def _summed(pairs: Iterable[Pair]) -> Pair:
    (left, right), *others = pairs
    for more in others:
        left, right = np.add(left, more[0]), np.add(right, more[1])
    return left, right
