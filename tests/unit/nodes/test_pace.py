import asyncio
from types import SimpleNamespace

import pytest

from trimtab.controllers.nodes import pace as pace_module
from trimtab.controllers.nodes.pace import Pace


@pytest.fixture
def step_after(monkeypatch):
    """Lets virtual seconds pass, and says whether the step that is then due hurries. It fails if none is due."""
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(pace_module, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def step(pace, seconds):
        clock.now += seconds
        hurried = asyncio.run(asyncio.wait_for(pace.wait(), 5))
        pace.worked(0.1)
        return hurried

    return step


def test_a_step_for_waiting_pods_hurries_and_a_whole_one_follows_unasked(step_after):
    pace = Pace()
    pace.after_batch()
    assert step_after(pace, 0.5)
    assert not step_after(pace, 2.5)


def test_a_timer_outlasts_a_hurried_step(step_after):
    pace = Pace()
    pace.within(1)
    pace.after_batch()
    assert step_after(pace, 0.5)
    assert not step_after(pace, 0.6)


def test_pods_that_never_stop_coming_do_not_stop_whole_steps(step_after):
    pace, whole = Pace(), []
    for second in range(100):
        pace.after_batch()
        if not step_after(pace, 1):
            whole.append(second)
    assert whole == [30, 61, 92]
