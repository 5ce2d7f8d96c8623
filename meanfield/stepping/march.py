"""The time loop that every stepping method shares."""

from collections.abc import Callable

from meanfield.arrays import Array
from meanfield.stepping.context import Context, Stepper
from meanfield.stepping.ending import Breakdown, Ending


def march[S: Stepper](
    stepper: S,
    stops: Array,
    observe: Callable[[S, float], None],
    context: Context,
    label: str,
    effort: Callable[[float], float] | None = None,
    after_step: Callable[[S], None] | None = None,
) -> Ending:
    """Step through `stops`, and `observe` the stepper at each. Either callback may raise Breakdown.

    If a checkpoint holds a stepper at this context's place, the march goes on from there. What the callbacks gather
    belongs in state that the caller is `keeping`. `label` is only shown, and `effort` maps a time to the share of the
    work that is done by then.
    """
    context.checkpoints.restore(context.place, stepper)
    try:
        for stop in map(float, stops[stops >= stepper.time]):
            while (before := stepper.time) < stop:
                stepper.advance(stop)
                # A checkpoint follows only a step that moved, so it has observed just the stops before its time.
                if stepper.time > before:
                    if after_step:
                        after_step(stepper)
                    context.display.progress(label, effort(stepper.time) if effort else stepper.time / stops[-1])
                    context.checkpoints.offer(context.place, stepper)
            observe(stepper, stop)
    except Breakdown as breakdown:
        return breakdown.ending
    return Ending.DONE
