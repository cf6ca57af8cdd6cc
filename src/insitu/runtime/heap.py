"""An allocator that makes a program's memory faults visible, and survives them.

New and freed memory is filled with poison, each buffer lies between two guards, and freed buffers
wait in a quarantine. A fault is counted, never raised.
"""

import ctypes
import threading
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

# Read as any float type, these bytes are huge or NaN, so they cannot hide in a sum.
NEW_BYTE = b"\xfe"
FREED_BYTE = b"\xfd"
_GUARD_BYTE = b"\xfc"
_GUARD = _GUARD_BYTE * 64


@dataclass(frozen=True, slots=True)
class HeapReport:
    """Totals over all calls. Sizes are those that the program asked for, with no padding."""

    allocations: int
    peak_bytes: int
    leaks: int
    leaked_bytes: int
    bad_frees: int
    """Frees of memory that is already free, or that the heap never gave out."""
    writes_after_free: int
    """Buffers written while they were in quarantine."""
    overruns: int
    """Buffers written just before their start or just past their end."""

    @property
    def is_clean(self) -> bool:
        return not (self.leaks or self.bad_frees or self.writes_after_free or self.overruns)


class Block:
    """One buffer between two guards."""

    __slots__ = ("address", "is_returned", "memory", "size", "start")

    def __init__(self, size: int, alignment: int) -> None:
        self.memory = bytearray(_GUARD_BYTE) * (size + alignment + 2 * len(_GUARD))
        base = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        self.start = len(_GUARD) + -(base + len(_GUARD)) % alignment
        self.address = base + self.start
        self.size = size
        self.is_returned = False
        self.fill(NEW_BYTE)

    def fill(self, byte: bytes) -> None:
        ctypes.memset(self.address, byte[0], self.size)

    def is_overrun(self) -> bool:
        before = self.memory.endswith(_GUARD, 0, self.start)
        return not (before and self.memory.startswith(_GUARD, self.start + self.size))

    def is_written_since_free(self) -> bool:
        return self.memory.count(FREED_BYTE, self.start, self.start + self.size) != self.size


class CheckingHeap:
    """Poisons new and freed memory, and holds the latest freed buffers back to watch them."""

    def __init__(self, quarantine_bytes: int = 64 << 20) -> None:
        self._lock = threading.Lock()
        self._live: dict[int, Block] = {}
        self._quarantine: deque[Block] = deque()
        self._quarantine_room = quarantine_bytes
        self._allocations = self._live_bytes = self._peak_bytes = 0
        self._bad_frees = self._writes_after_free = self._overruns = 0

    def allocate(self, size: int, alignment: int = 64) -> int:
        block = Block(size, alignment)
        with self._lock:
            self._live[block.address] = block
            self._allocations += 1
            self._live_bytes += size
            self._peak_bytes = max(self._peak_bytes, self._live_bytes)
        return block.address

    def free(self, address: int) -> None:
        with self._lock:
            block = self._live.pop(address, None)
            if block is None:
                self._bad_frees += 1
                return
            self._live_bytes -= block.size
            block.fill(FREED_BYTE)
            # Room is made first, so that the latest buffer is watched whatever its size.
            self._quarantine_room -= len(block.memory)
            while self._quarantine_room < 0 and self._quarantine:
                oldest = self._quarantine.popleft()
                self._quarantine_room += len(oldest.memory)
                self._writes_after_free += oldest.is_written_since_free()
                self._overruns += oldest.is_overrun()
            self._quarantine.append(block)

    def lend(self, size: int, alignment: int) -> Block:
        """Memory for an out param or a workspace. It is no allocation of the program's."""
        return Block(size, alignment)

    def take_back(self, lent: Iterable[Block]) -> None:
        with self._lock:
            self._overruns += sum(block.is_overrun() for block in lent)

    def note_returned(self, address: int) -> None:
        """A buffer that a call returned is no leak. It stays live, as the program may keep it."""
        with self._lock:
            if block := self._live.get(address):
                block.is_returned = True

    def report(self) -> HeapReport:
        """The state so far. Between calls, what is neither freed nor returned has leaked."""
        with self._lock:
            written = sum(block.is_written_since_free() for block in self._quarantine)
            overrun = sum(block.is_overrun() for block in (*self._live.values(), *self._quarantine))
            leaked = [block.size for block in self._live.values() if not block.is_returned]
            return HeapReport(
                allocations=self._allocations,
                peak_bytes=self._peak_bytes,
                leaks=len(leaked),
                leaked_bytes=sum(leaked),
                bad_frees=self._bad_frees,
                writes_after_free=self._writes_after_free + written,
                overruns=self._overruns + overrun,
            )
