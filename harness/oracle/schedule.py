"""Which calls are made, and the bytes that each starts from. Both sides follow one schedule."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from harness.errors import InputError
from harness.oracle.frames import Frame
from harness.oracle.loading import Loaded

Place = Callable[[list[Frame]], list[Frame]]


@dataclass(frozen=True, slots=True)
class Turn:
    frame: Frame
    call: int = 0
    repeat: int = 0


class Schedule:
    """Fixes the inputs' bytes at the first load, because `torch.empty` padding differs each time."""

    def __init__(self, loaded: Loaded, repeats: int) -> None:
        self.repeats = repeats
        frames = [Frame.of(arguments) for arguments in loaded.make_calls()]
        self.placed = [frame.placed for frame in frames]
        self._contents = [frame.contents() for frame in frames]

    def turns(self, loaded: Loaded, place: Place, repeats: int = 0) -> list[Turn]:
        rounds = [place(self._frames(loaded, at)) for at in range(repeats or self.repeats)]
        return [
            Turn(frames[call], call, repeat)
            for call in range(len(self.placed))
            for repeat, frames in enumerate(rounds)
        ]

    def _frames(self, loaded: Loaded, repeat: int) -> list[Frame]:
        frames = [Frame.of(arguments) for arguments in loaded.make_calls()]
        if [frame.placed for frame in frames] != self.placed:
            raise InputError(f"{loaded.filename}: its inputs are laid out differently each time")
        for frame, contents in zip(frames, self._contents, strict=True):
            frame.fill(_freshened(frame, contents, repeat) if repeat else contents)
        return frames


def _freshened(frame: Frame, contents: Sequence[Tensor], repeat: int) -> list[Tensor]:
    """Other values that stay in the domain of the old ones: indices remain valid, signs remain."""
    fresh = [content.clone() for content in contents]
    for number, flat in enumerate(fresh):
        inside = frame.covered(number)
        if flat.is_floating_point() or flat.is_complex():
            wide = flat[inside].to(torch.complex128 if flat.is_complex() else torch.float64)
            flat[inside] = (wide * (1 - repeat / 8)).to(flat.dtype)
        else:
            flat[inside] = flat[inside].roll(repeat)
    return fresh
