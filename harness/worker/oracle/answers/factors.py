"""The vectors of a factorisation may have any sign, and eigenvalues of `eig` any order.

Where values are repeated or zero, the perturbed runs disagree on the vectors themselves. Any basis
will then do, as long as it is orthonormal and fits the matrix.
"""

from collections.abc import Iterator
from typing import ClassVar

import torch
from torch import Tensor

from harness.worker.oracle.answers.answer import Answer, OpenAnswer, Sample
from harness.worker.oracle.arithmetic import distance, widen
from harness.worker.oracle.shadow.marks import Mark, marked
from harness.worker.oracle.shadow.memory import Shadow
from harness.worker.oracle.shadow.operators import Invocation

_UNSTABLE = 0.01  # of a factor's largest element


class Factors(OpenAnswer):
    subject = "the signs and order of the factors of a matrix"
    # By position among the outputs. The two that a factorisation has share their signs.
    columns: ClassVar[int] = -1
    rows: ClassVar[int] = -1
    has_signs: ClassVar[bool] = True
    needs_runs = True

    def __init__(self, call: Invocation, shadow: Shadow) -> None:
        self._call, self._matrix = call, widen(call.read[0]).clone()
        self._limit = 10 * torch.finfo(call.read[0].dtype).eps ** 0.75
        self._limit += 10 * float(shadow.spread(call.read[0]).sum() / self._size(self._matrix))
        self._is_refuted = False

    def _size(self, tensor: Tensor) -> Tensor:
        return tensor.abs().sum().clamp(min=1e-30)

    def _vectors(self, outputs: list[Tensor] | Answer) -> Answer:
        """The factors that are there, with the vectors as columns."""
        found = dict(enumerate(outputs)) if isinstance(outputs, list) else outputs
        present = (at for at in (self.columns, self.rows) if at in found and found[at].numel())
        return {at: self._turned(at, found[at]) for at in present if found[at].dim() > 1}

    def _turned(self, at: int, factor: Tensor) -> Tensor:
        return factor.mH.resolve_conj() if at == self.rows else factor

    def marks(self, outputs: list[Tensor], twins: list[list[Tensor]]) -> Answer:
        self._other = twins[1] if twins else outputs
        self._is_stable, marks = True, {}
        aligned = [self._vectors(self._aligned(run, dict(enumerate(outputs)))) for run in twins]
        for at, own in self._vectors(outputs).items():
            gaps = [distance(run[at], widen(own)).amax(-2, keepdim=True) for run in aligned]
            limit = _UNSTABLE * own.abs().amax((-2, -1), keepdim=True)
            unstable = sum((gap > limit for gap in gaps), torch.zeros_like(limit)).bool()
            self._is_stable &= not unstable.any()
            least = Mark.MIXED if own.is_complex() else Mark.ONE_OF_FEW
            found = marked(Mark.MIXED, unstable).clamp(min=least * self.has_signs)
            marks[at] = self._turned(at, found.expand(own.shape))
        return marks

    def sample(self, outputs: list[Tensor], sample: Sample) -> Answer:
        if not self._is_stable:  # each run perturbs the matrix in a way of its own
            other = self._aligned(self._other, dict(enumerate(outputs)))
            outputs = [other.get(at, output).to(output) for at, output in enumerate(outputs)]
        vectors = self._vectors(outputs)
        if not vectors:
            return {}
        widest = max(vectors.values(), key=lambda factor: factor.shape[-1])[..., :1, :]
        signs = 1 - 2 * (sample.uniform(widest) < 0.5)
        if sample.sweeps:  # all the signs of four vectors, of which the first is all flipped
            bits = torch.arange(widest.shape[-1], device=widest.device) % 4
            signs = (2 * (sample.number >> bits & 1) - 1).expand(widest.shape)
        elif widest.is_complex():
            signs = torch.exp(2j * torch.pi * sample.uniform(widest))
        return self._signed(vectors, dict.fromkeys(vectors, signs))

    def nearest(self, outputs: list[Tensor], theirs: Answer) -> tuple[Answer, bool]:
        wide = [widen(theirs.get(at, output)) for at, output in enumerate(outputs)]
        residuals = self._residuals(wide, set(self._vectors(theirs)))
        self._is_refuted = not all(bool(residual <= self._limit) for residual in residuals)
        answer = self._aligned(outputs, theirs)
        if self._is_refuted or self._is_stable:
            return answer, True
        known = self._vectors(theirs).keys()
        return answer | {at: theirs[at] for at in known}, known == self._vectors(outputs).keys()

    def follow(self, outputs: list[Tensor], twins: list[Tensor], run: int) -> Answer:
        if self._is_refuted or not self._is_stable:
            return {at: widen(outputs[at]) for at in self._vectors(outputs)}
        return self._aligned(twins, dict(enumerate(outputs)))

    def _aligned(self, outputs: list[Tensor], model: Answer) -> Answer:
        """`outputs` with the signs that bring them closest to `model`."""
        vectors, signs = self._vectors(outputs), {}
        for at, theirs in self._vectors(model).items():
            product = (widen(vectors[at]).conj() * widen(theirs)).sum(-2, keepdim=True)
            signs[at] = torch.where(product.isfinite() & (product != 0), product.sgn(), 1)
        if not signs:
            return {}
        first = next(iter(signs.values()))
        for at, factor in vectors.items():
            own = signs.get(at, torch.ones_like(factor[..., :1, :]).to(first))
            shared = min(own.shape[-1], first.shape[-1])
            signs[at] = torch.cat([first[..., :shared], own[..., shared:]], -1)
        return self._signed(vectors, signs)

    def _signed(self, vectors: Answer, signs: Answer) -> Answer:
        return {
            at: self._turned(at, f * signs[at][..., : f.shape[-1]].to(f) if self.has_signs else f)
            for at, f in vectors.items()
        }

    def _residuals(self, outputs: list[Tensor], known: set[int]) -> Iterator[Tensor]:
        """What is zero for a valid answer, as far as the `known` factors can tell."""
        raise NotImplementedError

    def _gap(self, a: Tensor, b: Tensor) -> Tensor:
        return (a - b).abs().sum() / self._size(b)

    def _orthonormal(self, vectors: Tensor) -> Tensor:
        identity = torch.eye(vectors.shape[-1], device=vectors.device)
        return (vectors.mH @ vectors - identity).abs().mean()


class Qr(Factors):
    columns, rows = 0, 1

    def _residuals(self, outputs: list[Tensor], known: set[int]) -> Iterator[Tensor]:
        (q, r), a = outputs, self._matrix
        if 0 in known:
            yield self._orthonormal(q)
            yield self._gap(q @ (r if 1 in known else (q.mH @ a).triu()), a)
        if 1 in known:
            yield self._gap(r.triu(), r) + self._gap(r.mH @ r, a.mH @ a)


class Svd(Factors):
    columns, rows = 0, 2

    def _residuals(self, outputs: list[Tensor], known: set[int]) -> Iterator[Tensor]:
        (u, s, vh), a = outputs, self._matrix
        count, s = s.shape[-1], s.unsqueeze(-2)
        for at, vectors, square in ((0, u, a @ a.mH), (2, vh.mH, a.mH @ a)):
            if at in known:
                scaled = vectors[..., :count] * s
                yield self._orthonormal(vectors) + self._gap(scaled @ scaled.mH, square)
        if known == {0, 2}:
            yield self._gap(u[..., :count] * s @ vh[..., :count, :], a)


class Eigh(Factors):
    columns = 1

    def _residuals(self, outputs: list[Tensor], known: set[int]) -> Iterator[Tensor]:
        values, vectors = outputs
        lower = self._matrix if self._call.get("UPLO").upper() == "L" else self._matrix.mH
        a = lower.tril(-1) + lower.tril(-1).mH + lower.diagonal(0, -2, -1).real.diag_embed()
        if known:
            yield self._orthonormal(vectors)
            yield self._gap(vectors * values.unsqueeze(-2) @ vectors.mH, a)


class Geqrf(Factors):
    """LAPACK's convention fixes the signs, unless a pivot is zero."""

    columns, has_signs = 0, False

    def marks(self, outputs: list[Tensor], twins: list[list[Tensor]]) -> Answer:
        super().marks(outputs, twins)
        unstable = (torch.full_like(o, not self._is_stable, dtype=torch.bool) for o in outputs)
        return {at: marked(Mark.MIXED, where) for at, where in enumerate(unstable)}

    def sample(self, outputs: list[Tensor], sample: Sample) -> Answer:
        return dict(enumerate(self._other))

    def nearest(self, outputs: list[Tensor], theirs: Answer) -> tuple[Answer, bool]:
        if len(theirs) < len(outputs):
            return {}, False
        packed, scales = widen(theirs[0]), widen(theirs[1])
        count = scales.shape[-1]
        q = torch.linalg.householder_product(packed[..., :count], scales)
        residual = self._orthonormal(q) + self._gap(q @ packed[..., :count, :].triu(), self._matrix)
        return (theirs if residual <= self._limit else {}), True

    def follow(self, outputs: list[Tensor], twins: list[Tensor], run: int) -> Answer:
        return dict(enumerate(map(widen, outputs)))


class Eig(Factors):
    """Also of `eigvals`, which has no vectors."""

    columns = 1

    def marks(self, outputs: list[Tensor], twins: list[list[Tensor]]) -> Answer:
        values = outputs[0]
        if not values.numel():
            return {}
        counts = torch.full(values.shape, values.shape[-1], device=values.device)
        return super().marks(outputs, twins) | {0: self.marks_for(counts)}

    def sample(self, outputs: list[Tensor], sample: Sample) -> Answer:
        values = outputs[0]
        order = sample.uniform(values).argsort(-1)
        if sample.sweeps:
            order = order.sort(-1).values.roll(sample.number, -1)
        signed = super().sample(outputs, sample)
        return self._permuted([signed.get(at, output) for at, output in enumerate(outputs)], order)

    def follow(self, outputs: list[Tensor], twins: list[Tensor], run: int) -> Answer:
        values = self._aligned(twins, {0: outputs[0]})[0]
        return super().follow(outputs, twins, run) | {0: values}

    def nearest(self, outputs: list[Tensor], theirs: Answer) -> tuple[Answer, bool]:
        self._knows_values = 0 in theirs
        return super().nearest(outputs, theirs)

    def _aligned(self, outputs: list[Tensor], model: Answer) -> Answer:
        if 0 in model:
            costs = (model[0].unsqueeze(-1) - outputs[0].unsqueeze(-2)).abs()
        else:
            costs = -(widen(model[1]).mH @ widen(outputs[1])).abs()
        costs, places = costs.double().nan_to_num(1e300, 1e300), []
        for row in range(costs.shape[-1]):  # each takes the nearest that is left
            places.append(costs[..., row, :].argmin(-1, keepdim=True))
            costs.scatter_(-1, places[-1].unsqueeze(-1).expand(*costs.shape[:-1], 1), torch.inf)
        ordered = self._permuted(outputs, torch.cat(places, -1))
        return ordered | super()._aligned(list(ordered.values()), model)

    def _permuted(self, outputs: list[Tensor], order: Tensor) -> Answer:
        vectors = self._vectors(outputs).items()
        permuted = {at: v.gather(-1, order.unsqueeze(-2).expand(v.shape)) for at, v in vectors}
        return {0: outputs[0].gather(-1, order)} | permuted

    def _residuals(self, outputs: list[Tensor], known: set[int]) -> Iterator[Tensor]:
        if known:
            vectors = outputs[1]
            mapped = self._matrix.to(vectors) @ vectors
            quotients = (vectors.conj() * mapped).sum(-2, keepdim=True)
            quotients = outputs[0].unsqueeze(-2) if self._knows_values else quotients
            yield (vectors.norm(dim=-2) - 1).abs().mean()
            yield (mapped - vectors * quotients).abs().sum() / self._size(self._matrix)
