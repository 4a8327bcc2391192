"""Makes Tika keep its temporary files in this process's temporary folder, which the fence removes.

On Linux, Tika's native image ignores TMPDIR, and a later `System.setProperty` too. It takes another folder than /tmp
only as an option of `JNI_CreateJavaVM`, and iscc-tika has no setting for that. So the library's pointer to that
function is replaced by one that adds the option.
"""

import ctypes
import mmap
import os
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

_POINTER_BYTES = ctypes.sizeof(ctypes.c_void_p)
_in_use: list[object] = []
"""What native code points to, and so must never be freed."""


class _JavaVMOption(ctypes.Structure):
    _fields_ = (("text", ctypes.c_char_p), ("extra", ctypes.c_void_p))


class _JavaVMInitArgs(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_int32),
        ("count", ctypes.c_int32),
        ("options", ctypes.POINTER(_JavaVMOption)),
        ("ignore_unrecognized", ctypes.c_uint8),
    )


_CreateJavaVM = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.POINTER(_JavaVMInitArgs))


@cache
def use_own_temporary_folder() -> bool:
    """Call it before Tika's first file. False if Tika will use the system's folder all the same."""
    if sys.platform == "linux":
        from iscc_tika import _iscc_tika

        try:
            # Java may not be able to spell the folder's own path.
            folder = os.open(tempfile.gettempdir(), os.O_RDONLY | os.O_DIRECTORY)
            return _add_java_option(Path(_iscc_tika.__file__).resolve(), b"-Djava.io.tmpdir=/proc/self/fd/%d" % folder)
        except (OSError, AttributeError, MemoryError):  # no /proc, no such function, or callbacks are forbidden
            return False
    return False


def _add_java_option(library: Path, option: bytes) -> bool:
    create = _CreateJavaVM(("JNI_CreateJavaVM", ctypes.CDLL(str(library))))

    def create_with_option(machine: int, environment: int, pointer: Any) -> int:
        given = pointer.contents
        count = given.count + 1
        options = (_JavaVMOption * count)(*given.options[: given.count], _JavaVMOption(option))
        arguments = _JavaVMInitArgs(given.version, count, options, given.ignore_unrecognized)
        return int(create(machine, environment, ctypes.byref(arguments)))

    places = list(_places_of(_address_of(create), library))
    if len(places) != 1:
        return False
    [(place, is_writable)] = places
    replacement = _CreateJavaVM(create_with_option)
    _in_use.append(replacement)
    if not is_writable:
        _protect(place, mmap.PROT_READ | mmap.PROT_WRITE)
    ctypes.memmove(place, _address_of(replacement), _POINTER_BYTES)
    if not is_writable:
        _protect(place, mmap.PROT_READ)
    return True


def _address_of(function: Any) -> bytes:
    """As a pointer to the function is stored in memory."""
    return bytes(ctypes.cast(function, ctypes.c_void_p))


def _places_of(pointer: bytes, library: Path) -> Iterator[tuple[int, bool]]:
    """Each address at which the loaded library's data holds `pointer`, and whether it can be written."""
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, access, *_, name = line.split(maxsplit=5)
        if name == bytes(library) and access in (b"r--p", b"rw-p"):
            start, end = (int(address, 16) for address in span.split(b"-"))
            data = ctypes.string_at(start, end - start)
            at = data.find(pointer)
            while at >= 0:
                yield start + at, access == b"rw-p"
                at = data.find(pointer, at + 1)


def _protect(address: int, access: int) -> None:
    page = ctypes.c_void_p(address - address % mmap.PAGESIZE)
    if ctypes.CDLL(None, use_errno=True).mprotect(page, ctypes.c_size_t(mmap.PAGESIZE), access):
        raise OSError(ctypes.get_errno(), "mprotect failed")
