"""Runs jobs in lockstep, so that what they ask of the GPU can be answered at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue

from leansvm.kernels.threads import Team


def in_lockstep[Question, Answer, Result](
    jobs: Sequence[Callable[[Callable[[Question], Answer]], Result]],
    answer: Callable[[list[Question]], list[Answer]],
    team: Team,
) -> list[Result]:
    """Call each job with a function by which it asks questions.

    A job runs until it asks or ends, and then the next one does. When all have, their questions
    are answered together. So the batches are the same in every run. The threads only hold the
    jobs' places: one runs at a time.
    """
    if len(jobs) == 1:
        return [jobs[0](lambda question: answer([question])[0])]
    events: SimpleQueue[tuple[Question, Future[Answer]] | Future[Result]] = SimpleQueue()
    unanswered: list[Future[Answer]] = []

    def ask(question: Question) -> Answer:
        unanswered.append(reply := Future[Answer]())
        team.check()
        events.put((question, reply))
        return reply.result()

    def next_turn() -> list[tuple[Question, Future[Answer]]]:
        if isinstance(event := events.get(), Future):
            event.result()  # A job's failure ends all of them.
            return []
        return [event]

    running, waiting = [], []
    with ThreadPoolExecutor(len(jobs)) as threads:
        try:
            for job in jobs:
                running.append(threads.submit(job, ask))
                running[-1].add_done_callback(events.put)
                waiting += next_turn()
            while waiting:
                (questions, replies), waiting = zip(*waiting, strict=True), []
                for reply, given in zip(replies, answer(list(questions)), strict=True):
                    reply.set_result(given)
                    unanswered.remove(reply)
                    waiting += next_turn()
        except BaseException:
            team.cancel()
            for reply in unanswered:
                reply.cancel()
            raise
    return [each.result() for each in running]
