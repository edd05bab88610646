"""Under ballast, tells an engine that budgets from the GPU's total what the smaller GPU would give it."""

from hotfire.common.command_line import CommandLine
from hotfire.common.errors import RunnerError
from hotfire.common.units import MIB
from hotfire.engines.profile import GpuBudget
from hotfire.matrix.command import GivenFlags

# What a CUDA context takes on a large GPU, with some to spare, and the least that it takes on any.
_CONTEXT_BYTES = 640 * MIB
_LEAST_CONTEXT_BYTES = 256 * MIB


def fit_to_ballast(
    words: list[str], budget: GpuBudget, flags: GivenFlags, total_bytes: int, ballast_bytes: int
) -> list[str]:
    """The command for the smaller GPU. `total_bytes` is the GPU as CUDA sees it, without the driver's reserve."""
    if not ballast_bytes:
        return words
    small_bytes = total_bytes - ballast_bytes
    for flag, value in budget.small_defaults.items():
        if small_bytes < budget.small_below and flags.get(flag) is None:
            words = _with_flag(words, flag, value)
    if not budget.flag or budget.basis == "free":
        return words
    given = flags.get(budget.flag)
    try:
        fraction = budget.default if given is None else float(given)
    except ValueError:
        raise RunnerError(f"{budget.flag} {given} cannot be scaled for simulate_card_size; give a number") from None
    if fraction is None:
        return words
    allowed_bytes = fraction * small_bytes
    if budget.basis == "total_used":
        allowed_bytes += ballast_bytes
    # vLLM refuses a budget over what its context leaves free. A real small GPU has a smaller context.
    elif allowed_bytes <= small_bytes - _LEAST_CONTEXT_BYTES:
        allowed_bytes = min(allowed_bytes, max(0, small_bytes - _CONTEXT_BYTES))
    return _with_flag(words, budget.flag, f"{allowed_bytes / total_bytes:.4f}")


def _with_flag(words: list[str], flag: str, value: str) -> list[str]:
    """The command with this value in place of any that it had."""
    line = CommandLine(words)
    line.remove([flag])
    return [*line.words, flag, value]
