"""The bytes that each call starts from. Both sides follow one schedule."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from harness.errors import InputError
from harness.worker.oracle.calls.frames import Frame
from harness.worker.oracle.calls.loading import Loaded
from harness.worker.oracle.calls.sequence import FADING, Turn, sequence
from harness.worker.oracle.contract import Contract

Place = Callable[[list[Frame]], list[Frame]]


class Schedule:
    """Fixes the inputs' bytes at the first load, because `torch.empty` padding differs each time."""

    def __init__(self, loaded: Loaded) -> None:
        frames = [Frame.of(arguments) for arguments in loaded.make_calls()]
        self.placed = [frame.placed for frame in frames]
        self.contents = [frame.contents() for frame in frames]

    def turns(self, loaded: Loaded, contract: Contract, place: Place) -> list[tuple[Turn, Frame]]:
        rounds = [
            _placed(self._frames(loaded, repeat), place) for repeat in range(contract.repeats)
        ]
        turns = sequence(loaded, contract, len(self.placed))
        return [(turn, rounds[turn.repeat][turn.call]) for turn in turns]

    def require_same(self, loaded: Loaded) -> list[Frame]:
        """The inputs of another load, which must be laid out like the first."""
        frames = [Frame.of(arguments) for arguments in loaded.make_calls()]
        if [frame.placed for frame in frames] != self.placed:
            raise InputError(f"{loaded.filename}: its inputs are laid out differently each time")
        return frames

    def _frames(self, loaded: Loaded, repeat: int) -> list[Frame]:
        frames = self.require_same(loaded)
        for frame, contents in zip(frames, self.contents, strict=True):
            frame.fill(_freshened(frame, contents, repeat) if repeat else contents)
        return frames


def _placed(frames: list[Frame], place: Place) -> list[Frame]:
    """Calls that shared a container, such as a cache, still do."""
    copies: dict[int, object] = {}

    def sharing(old: Frame, new: Frame) -> Frame:
        pairs = zip(old.arguments, new.arguments, strict=True)
        arguments = (b if isinstance(a, Tensor) else copies.setdefault(id(a), b) for a, b in pairs)
        return old if new is old else Frame(tuple(arguments), new.storages, new.placed)

    return list(map(sharing, frames, place(frames)))


def _freshened(frame: Frame, contents: Sequence[Tensor], repeat: int) -> list[Tensor]:
    """Other values that stay in the domain of the old ones: indices remain valid, signs remain."""
    fresh = [content.clone() for content in contents]
    for number, flat in enumerate(fresh):
        inside = frame.covered(number)
        if flat.is_floating_point() or flat.is_complex():
            wide = flat[inside].to(torch.complex128 if flat.is_complex() else torch.float64)
            flat[inside] = (wide * (1 - repeat * FADING)).to(flat.dtype)
        else:
            flat[inside] = flat[inside].roll(repeat)
    return fresh
