"""How a value travels along a path: whether it flows or only influences, whether it is masked, and if it crosses a
gap or a guess.

Along a path each of the four takes its maximum, and among paths its minimum. There are 36 combinations, so a set of
them is the bits of one integer.
"""

from functools import cache, lru_cache
from itertools import product
from typing import Literal

TransformationType = Literal["DIRECT", "UNKNOWN", "INDIRECT"]
ReportedTransformation = tuple[str | None, str | None, bool | None]
"""A reported transformation's type, subtype and masking."""
Qualities = int

_STRONGEST_FIRST: tuple[TransformationType, ...] = ("DIRECT", "UNKNOWN", "INDIRECT")
_CLEAREST_FIRST = (False, None, True)
_DIRECT, _UNKNOWN, _INDIRECT = range(3)
# Guesses take the high bits, so that the usual sets stay small integers.
_BITS = {
    (*rest, guess): 1 << place for place, (guess, *rest) in enumerate(product(range(2), range(3), range(3), range(2)))
}
_KNOWN = sum(bit for quality, bit in _BITS.items() if not quality[-1])

UNTOUCHED = _BITS[_DIRECT, 0, 0, 0]
GAP = _BITS[_UNKNOWN, _CLEAREST_FIRST.index(None), 1, 0]


@lru_cache(maxsize=1024)
def rated(steps: tuple[ReportedTransformation, ...], dataset_wide: bool) -> Qualities:
    qualities = 0
    for kind, _, masking in steps or [(None, None, None)]:
        strength = {"DIRECT": _DIRECT, "INDIRECT": _INDIRECT}.get((kind or "").upper(), _UNKNOWN)
        is_guess = (kind or "").upper() == "INFERRED"
        qualities |= _BITS[_INDIRECT if dataset_wide else strength, _CLEAREST_FIRST.index(masking), 0, is_guess]
    return qualities


@lru_cache(maxsize=4096)
def joined(so_far: Qualities, step: Qualities) -> Qualities:
    """The qualities of some paths once they go on by one step."""
    pairs = product(_members(so_far), _members(step))
    return sum({_BITS[tuple(map(max, one, other))] for one, other in pairs})


@cache
def summed_up(qualities: Qualities) -> tuple[TransformationType | None, bool | None, bool]:
    """The strongest transformation, whether every path is masked, and whether every path crosses a gap.

    A path that only influences cannot unmask a value: a hash of the rows that a filter kept is still a hash.
    """
    if not qualities:
        return None, None, False
    paths = _members(qualities)
    transformation, _, gap, _ = map(min, zip(*paths, strict=True))
    masking = min(masking for strength, masking, *_ in paths if strength != _INDIRECT or transformation == _INDIRECT)
    return _STRONGEST_FIRST[transformation], _CLEAREST_FIRST[masking], bool(gap)


def is_guessed(qualities: Qualities) -> bool:
    """Whether every path has a step whose column was matched only by its name."""
    return qualities > _KNOWN and not qualities & _KNOWN


def _members(qualities: Qualities) -> list[tuple[int, ...]]:
    return [quality for quality, bit in _BITS.items() if qualities & bit]
