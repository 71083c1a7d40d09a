"""The driver's side of the outer loop: `Data` whose rows and residuals stay on the workers.

A round's candidates come to the driver, which solves for them in memory. While they are too many
for that, they stay where they are as a pool of their own.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from distributed import Future

from leansvm.cluster import pieces
from leansvm.cluster.partitions import Partitions
from leansvm.cluster.pieces import Piece, Ranking, Terms, Update
from leansvm.kernels.linear import gram_of
from leansvm.kernels.space import Space
from leansvm.kernels.threads import Team
from leansvm.model.affine import Affine
from leansvm.model.kernel import Kernel
from leansvm.solvers import outer
from leansvm.solvers.problem import Problem, Solution, State, Status, Survey, centre, snap, solution
from leansvm.solvers.salvage import Attempt, can_be_salvaged, salvaged

# Fewer candidates than the least are not worth a round. From the most, the workers should help.
_LEAST_PART, _MOST_PART = 2048, 2**16
# The worths that each partition reports, from which the driver sets a threshold for all.
_SKETCH = 256


@dataclass
class SpreadWork:
    """What the parts of a solution on a cluster share, and the count of what they have used."""

    data: Partitions
    kernel: Kernel
    team: Team
    #: What float32 may cost a residual in one round.
    error: float
    max_steps: int | None
    steps: int = 0
    kernel_values: int = 0
    draws: int = 0
    #: That of the part solved last.
    intercept: float = 0.0
    status: Status | None = None
    space: Space = field(default_factory=Space)


class Fetched:
    """Candidates on the driver, and their new coefficients `b`."""

    def __init__(self, work: SpreadWork, parts: list[Piece]) -> None:
        self.work, self.parts, self.old = work, parts, pieces.joined(parts, work.data.starts)
        places, self.rows = np.unique(self.old.rows, return_inverse=True)
        self.X, self.b = work.data.rows(places), self.old.b

    def solve(self, goal: float) -> bool:
        """Solve for the change in the coefficients, whose targets are the residuals."""
        work, old = self.work, self.old
        room = old.lower - old.b, old.upper - old.b
        problem = Problem(self.rows, old.r, *room, np.zeros(len(old.b)))
        left = outer.step_limit(work.data.shape[0], work.max_steps) - work.steps
        gram = gram_of(work.kernel, self.X, movable=True, team=work.team)
        found = outer.solve(gram, problem, goal, work.team, left, space=work.space)
        self.b = np.clip(old.b + found.coefficients, old.lower, old.upper)
        snap(self.b, old.lower, old.upper, gram.sizes[self.rows], np.abs(old.b).max())
        work.steps, work.intercept = work.steps + found.steps, found.intercept
        work.kernel_values += found.kernel_values
        if found.status in (Status.STEP_LIMIT, Status.DIVERGED):
            work.status = found.status
        return found.status is Status.OPTIMAL and bool(np.any(self.b != old.b))

    def updates(self) -> list[Update]:
        cuts = np.cumsum([len(part.b) for part in self.parts])[:-1]
        return [
            Update(part.places[b != part.b], b[b != part.b])
            for part, b in zip(self.parts, np.split(self.b, cuts), strict=True)
        ]


class SpreadPool:
    """A piece of a problem beside each partition's rows."""

    noise = 0.0

    def __init__(self, work: SpreadWork, futures: list[Future], tol: float) -> None:
        self.work, self.session, self._X, self._tol = work, work.data.session, work.data.X, tol
        self._adopt(futures)

    def __len__(self) -> int:
        return sum(tally.size for tally in self._tallies)

    def _adopt(self, futures: list[Future]) -> None:
        self.pieces = futures
        self._tallies = self.session.ask(
            pieces.tally, futures, intercept=self.work.intercept, tol=self._tol
        )
        self.work.kernel_values += sum(tally.effort for tally in self._tallies)

    def survey(self, tol: float) -> State:
        own = [tally.survey for tally in self._tallies]
        top, bottom = max(each.top for each in own), min(each.bottom for each in own)
        free, violators = sum(each.free for each in own), sum(each.violators for each in own)
        total = float(sum(each.intercept * each.free for each in own if each.free))
        gap, intercept = max(top - bottom, 0.0), centre(top, bottom, total, free)
        return State(gap, free, violators, [Survey(gap, intercept, top, bottom, free, violators)])

    def nests(self, size: int) -> bool:
        """Whether so many candidates should stay on the workers."""
        return self.work.kernel.name != "linear" and size == len(self) // 4 > self._most()

    def _most(self) -> int:
        return min(_MOST_PART, 2 * self.work.data.room)

    def plan(self, state: State, tol: float) -> tuple[int, outer.Method]:
        """Take a quarter of the rows if the driver has room, and in any case all the free ones."""
        size = max(len(self) // 4, 3 * state.free)
        if self.nests(size):
            return size, lambda part, goal: outer.improve(part, goal, SpreadPool.plan)
        size = max(min(size, self.work.data.room), 3 * state.free, _LEAST_PART)
        return min(size, len(self)), Fetched.solve

    def candidates(self, size: int, state: State, tol: float) -> SpreadPool | Fetched:
        self.work.team.check()
        self.session.traffic["rounds"] += 1
        seeds = range(self.work.draws, self.work.draws + len(self.pieces))
        self.work.draws = seeds.stop
        ranking, threshold = Ranking(state.groups[0], 1.0, tol), -np.inf
        if size < len(self):
            step = max(1, size // _SKETCH)
            found = self.session.ask(
                pieces.sketch, self.pieces, seeds, ranking=ranking, size=size, step=step
            )
            worths = np.sort(np.concatenate([*found, [-np.inf]]))[::-1]
            # Only free rows, and the pair that makes the gap, are worth more than the limit.
            threshold = min(worths[: size // step + 1][-1], np.nextafter(tol + 1, 0))
        choose = pieces.worthy if self.nests(size) else pieces.worthy_part
        found = self.session.ask(choose, self.pieces, seeds, ranking=ranking, threshold=threshold)
        if not self.nests(size):
            return Fetched(self.work, found)
        # The places go by way of the driver, so that a repeated task cannot choose others.
        return SpreadPool(self.work, self.session.map(pieces.part, self.pieces, found), tol)

    def absorb(self, part: SpreadPool | Fetched) -> None:
        kernel = self.work.kernel
        updates: list[Any] = part.updates() if isinstance(part, Fetched) else part.pieces
        if isinstance(part, Fetched) and kernel.name == "linear":
            # This spares the workers a pass over their rows, which may lie on disk.
            terms = Terms.of(kernel, part.X, part.rows, part.b - part.old.b)
        else:
            terms = self._merged(pieces.change, updates)
        lists = self._X, self.pieces, updates, [terms] * len(updates)
        self._adopt(self.session.map(pieces.absorbed, *lists, error=self.work.error))

    def _merged(self, function: Callable[..., Terms], *more: list[Any]) -> Any:
        """Collect terms from all pieces. They travel from worker to worker."""
        parts = self.session.map(function, self._X, self.pieces, *more, kernel=self.work.kernel)
        return self.session.submit(pieces.merged, parts)

    def verify(self, tol: float) -> float:
        self.work.error = 0.0
        self.model = terms = self._merged(pieces.model)
        while True:
            [judge] = self.survey(0.0).groups
            if not any(self.session.ask(pieces.count_unsure, self.pieces, judge=judge)):
                tops, bottoms = zip(*self.session.ask(pieces.ends, self.pieces), strict=True)
                return max(max(tops) - min(bottoms), 0.0)
            lists = self._X, self.pieces, [terms] * len(self.pieces)
            self._adopt(self.session.map(pieces.verified, *lists, judge=judge, tol=tol))

    def obstacle(self) -> Status | None:
        return self.work.status


def solve(
    work: SpreadWork, pose: Callable[..., Problem], tol: float, report: outer.Report
) -> tuple[SpreadPool, Piece, Solution]:
    """Solve the problem that `pose(y, weights)` states for each partition, from a start of zero.

    Return the pool, its support vectors, and the solution with only their coefficients.
    """
    data, session = work.data, work.data.session
    pool, kept, found = _solved(work, pose, tol, report)
    if found.status is Status.OPTIMAL:
        return pool, kept, found
    whole, last = _attempt(pool, found)
    problem = Problem(whole.rows, whole.targets, whole.lower, whole.upper, 0 * whole.b)
    if not can_be_salvaged(problem):
        return pool, kept, found

    def attempt(taming: Affine) -> Attempt:
        tamed = data.with_rows(session.map(taming.__call__, data.X))
        anew = SpreadWork(tamed, work.kernel, work.team, tol, None)
        other, _, own = _solved(anew, pose, tol, report)
        return _attempt(other, own)[1]

    tames = work.kernel.name == "linear" and work.max_steps is None
    sample = data.rows(data.draw(data.room, np.random.default_rng(0))) if tames else None
    found = salvaged(problem, last, sample, attempt)
    kept = pieces.support(replace(whole, b=found.coefficients))
    return pool, kept, found._replace(coefficients=kept.b)


def _solved(
    work: SpreadWork, pose: Callable[..., Problem], tol: float, report: outer.Report
) -> tuple[SpreadPool, Piece, Solution]:
    data, session = work.data, work.data.session
    pool = SpreadPool(work, session.map(pieces.posed, data.y, data.weights, pose=pose), tol)
    state, status = outer.converge(pool, tol, SpreadPool.plan, report)
    kept = pieces.joined(session.ask(pieces.support, pool.pieces), data.starts)
    problem = Problem(kept.rows, kept.targets, kept.lower, kept.upper, kept.b)
    found = solution(problem, kept.b, kept.r, state, work.steps, work.kernel_values, status, 0.0)
    if work.kernel.name == "linear":
        found = found._replace(plane=pool.model.result().X[0])
    return pool, kept, found if len(pool) else found._replace(intercept=0.0, offset=0.0)


def _attempt(pool: SpreadPool, found: Solution) -> tuple[Piece, Attempt]:
    """Fetch the figures of all rows, though not their features."""
    whole = pieces.joined(pool.session.ask(pieces.everything, pool.pieces), pool.work.data.starts)
    found = found._replace(coefficients=whole.b)
    if found.plane is not None:
        found = found._replace(squared_norm=float(np.sum(found.plane**2)))
    return whole, Attempt(found, whole.targets - whole.r, np.sqrt(whole.variance))
