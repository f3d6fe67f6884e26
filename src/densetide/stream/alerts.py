"""What a user is told, once, about a summary that no longer suits its stream."""

import warnings

from densetide.core.clock import spell_time
from densetide.stream.jumps import Held, Passed
from densetide.stream.leaders import CHILDREN
from densetide.stream.memory import Memory
from densetide.stream.settings import AUTO, Settings

_MORE_NOISE = 0.4  # of all the weight, beyond what the first rows had
_ENOUGH_ROWS = 100  # held: after a lull, a few lone rows are noise whatever the choice


def outgrown(memory: Memory, settings: Settings) -> str | None:
    """How the last offline phase shows that the automatic choice has ceased to fit, if it does."""
    choice, outcome, head = memory.choice, memory.outcome, memory.leaders.head[0]
    if AUTO not in (settings.eps, settings.min_weight) or memory.first_rows is not None or outcome is None:
        return None
    held, sizes = float(outcome.weights.sum()), outcome.roster.weights
    if held * head["weighed"] <= _ENOUGH_ROWS * head["weight"]:
        return None
    noise = 1 - float(sizes.sum()) / held
    if noise > choice.noise + _MORE_NOISE:
        sign, remedy = f"{noise:.0%} is now noise, up from {choice.noise:.0%}", "larger"
    elif choice.largest < 0.8 and len(sizes) == 1 and noise < 0.05 and outcome.is_dense.sum() <= CHILDREN / 4:
        sign, remedy = "nearly all of it now lies within one neighbourhood", "smaller"
    else:
        return None
    return (
        f"the stream has outgrown the parameters chosen from its first rows: {sign}; "
        f"start a new model to choose again, or give it a {remedy} eps than {choice.space.eps(choice.radius)}"
    )


def warn_once(memory: Memory, settings: Settings) -> None:
    if memory.overflowed and "overflowed" not in memory.warned:
        memory.warned += ("overflowed",)
        warnings.warn(
            f"the summary reached max_leaders ({settings.max_leaders:,}), "
            "so its lightest leaders are dropped; raise that, or eps",
            stacklevel=4,
        )
    if memory.outcome and "outgrown" not in memory.warned and (message := outgrown(memory, settings)):
        memory.warned += ("outgrown",)
        warnings.warn(message, stacklevel=4)


def far_time(time: float, memory: Memory | None) -> str:
    spelled = spell_time(time, memory.clock if memory else None)
    return f"the time {spelled} is in the far future of the rows around it"


def warn_of_jumps(passed: Passed, memory: Memory | None, numbered: bool = True) -> None:
    if passed.set_aside:
        place, time = passed.set_aside[0]
        row = f"row {place}" if numbered and place >= 0 else "an earlier row"
        more = f", as are {len(passed.set_aside) - 1:,} more" * (len(passed.set_aside) > 1)
        warnings.warn(f"{row}: {far_time(time, memory)}, so it is left out{more}", stacklevel=4)


def pending_jump(held: Held, memory: Memory | None) -> str | None:
    """Why the first of the rows that wait does so."""
    if memory is None or not len(times := held.waiting.times):
        return None
    if times[0] > memory.now:
        doubt = far_time(times[0], memory)
    else:
        time, newest = spell_time(times[0], memory.clock), spell_time(memory.now, memory.clock)
        doubt = f"the time {time} is long before that of an earlier row, {newest}"
    more = f", with the {len(times) - 1} after it," * (len(times) > 1)
    return f"{doubt}, so it is set aside{more} until more rows confirm the jump"
