"""Which embedding each ball gets, and how it is refined when it proves too coarse."""

import numpy as np

from ..._kernels.factors import Nystrom, candidate_landmarks
from ..._kernels.kernels import Kernel
from ..._typing import Floats
from .embedding import Atoms, Embedding, ExactEmbedding, LowRankEmbedding
from .sets import KernelBall

_EXACT_ATOMS = 500
# The exact kernel between groups costs the square of their rows: about a second at the first
# limit, where it is taken at once, and half a minute at the second, where it is the fallback.
_EXACT_GROUPED_ROWS = 20_000
_REFINED_GROUPED_ROWS = 100_000
_FIRST_RANK = 125


class Geometry:
    """The embeddings of one set of atoms, made on first use and shared by balls with one kernel."""

    def __init__(self, atoms: Atoms, rng: np.random.Generator) -> None:
        self.atoms = atoms
        self._rng = rng
        self._embeddings: dict[tuple[Kernel, int | None], Embedding] = {}
        self._asked: dict[Kernel, int] = {}

    def embedding(self, ball: KernelBall) -> Embedding:
        key = ball.kernel, ball.rank
        if key not in self._embeddings:
            # The adversary can load any group, so the rows of small ones matter most.
            evenly = self.atoms.spread(np.full(len(self.atoms), 1 / len(self.atoms)))
            focus = None if self.atoms.mixer is None else evenly
            self._embeddings[key] = self._embed(ball, self._first_rank(ball), focus)
        return self._embeddings[key]

    def refine(self, ball: KernelBall, displacement: Floats) -> bool:
        """Double the ball's rank, favouring the rows that ``displacement`` moves, if allowed."""
        current = self.embedding(ball)
        if ball.rank is not None or not isinstance(current, LowRankEmbedding):
            return False
        # In few dimensions the kernel's own rank stays below the one asked for.
        asked = self._asked[ball.kernel]
        rank: int | None = min(2 * asked, ball.max_rank)
        if self.atoms.mixer is not None and self._is_small(_REFINED_GROUPED_ROWS):
            rank = None
        elif asked >= ball.max_rank:
            return False
        focus = self.atoms.spread(displacement)
        self._embeddings[ball.kernel, None] = self._embed(ball, rank, focus, current.basis)
        return True

    def moved_to(self, atoms: Atoms, balls: list[KernelBall], focus: Floats) -> "Geometry":
        """The geometry of other atoms, starting at the ranks that these needed."""
        moved = Geometry(atoms, self._rng)
        for ball in balls:
            exact = self.embedding(ball).rank is None
            rank = ball.rank or (None if exact else self._asked[ball.kernel])
            moved._embeddings[ball.kernel, ball.rank] = moved._embed(ball, rank, focus)
        return moved

    @property
    def rank(self) -> int | None:
        """The largest rank of any approximation in use."""
        return max((e.rank for e in self._embeddings.values() if e.rank), default=None)

    def _is_small(self, n_rows: int) -> bool:
        return len(self.atoms) <= _EXACT_ATOMS and len(self.atoms.rows) <= n_rows

    def _first_rank(self, ball: KernelBall) -> int | None:
        if ball.rank is not None:
            return ball.rank
        if self._is_small(_EXACT_GROUPED_ROWS):
            return None
        # Groups keep the solver's cost low at any rank, so they start higher.
        return min(_FIRST_RANK * (1 if self.atoms.mixer is None else 4), ball.max_rank)

    def _embed(
        self,
        ball: KernelBall,
        rank: int | None,
        focus: Floats | None,
        coarse: Nystrom | None = None,
    ) -> Embedding:
        """The embedding at ``rank``, or the exact one for None.

        The landmarks favour rows with mass in ``focus``, and may reuse those of ``coarse``.
        """
        rows = self.atoms.rows
        if rank is None or rank >= len(rows):
            return ExactEmbedding(ball.kernel, self.atoms)
        if ball.rank is None:
            self._asked[ball.kernel] = rank
        pool = candidate_landmarks(rows, rank, self._rng)
        priority = None
        if focus is not None:
            # A landmark at a row that carries mass makes the kernel exact for that mass.
            pool = np.union1d(pool, np.argsort(-focus)[:rank])
            pool = pool if coarse is None else np.union1d(pool, coarse.rows)
            priority = 1 + np.minimum(5 * rank * np.maximum(focus[pool], 0), 100)
        basis = Nystrom.choose(ball.kernel, rows, pool, rank, priority)
        return LowRankEmbedding(basis, self.atoms)
