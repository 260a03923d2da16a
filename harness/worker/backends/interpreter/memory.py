"""A kernel's view of memory, in which every pointer remembers the argument that it came from."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from harness.errors import OutOfBoundsError

# Each argument's storage starts in the middle of an address range of its own.
_RANGE_BITS = 48
_MIDDLE = 1 << (_RANGE_BITS - 1)


class MisalignedAddressError(RuntimeError):
    pass


class Memory:
    def __init__(self, arguments: Sequence[tuple[str, Tensor]]) -> None:
        self._names = [name for name, _ in arguments]
        self._tensors = [tensor for _, tensor in arguments]

    def pointer(self, name: str) -> int:
        at = self._names.index(name)
        tensor = self._tensors[at]
        return (at << _RANGE_BITS) + _MIDDLE + int(tensor.storage_offset()) * tensor.element_size()

    def addresses(
        self, access: str, pointers: NDArray[np.uint64], mask: NDArray[np.bool_], width: int
    ) -> NDArray[np.uint64]:
        """Where the active lanes really point. It raises unless each has `width` bytes there."""
        real = np.zeros(pointers.shape, np.uint64)
        owners = pointers >> np.uint64(_RANGE_BITS)
        for at in np.unique(owners[mask]).tolist():
            if at >= len(self._tensors):
                raise OutOfBoundsError(f"{access} far from every argument")
            lanes, storage = mask & (owners == at), self._tensors[at].untyped_storage()
            offsets = pointers[lanes].astype(np.int64) - ((at << _RANGE_BITS) + _MIDDLE)
            if not storage.data_ptr() and storage.nbytes():
                raise RuntimeError(f"{access} through a null pointer")
            for offset in (int(offsets.min()), int(offsets.max())):
                if not 0 <= offset <= storage.nbytes() - width:
                    raise OutOfBoundsError(
                        f"{access} at byte {offset} of {self._names[at]}, "
                        f"whose storage has {storage.nbytes()} bytes"
                    )
            real[lanes] = offsets + storage.data_ptr()
        if (real % np.uint64(width)).any():
            raise MisalignedAddressError(f"{access} of {width} bytes at a misaligned address")
        return real
