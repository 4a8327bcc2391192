"""Opens a mail that is attached in a PST. libpff can, but its Python module does not offer the function."""

import ctypes
from typing import Any

_POINTER_BYTES = ctypes.sizeof(ctypes.c_void_p)
_WRAPPER_BYTES = object.__basicsize__ + 3 * _POINTER_BYTES
"""The module's object for an item has libpff's own pointer first, then a flag and its parent."""


def message_in(attachment: Any) -> Any | None:
    """None if it is damaged, or if this build of the module gives no way to it."""
    if not attachment.number_of_sub_items:
        _load(attachment)
    return attachment.get_sub_item(0) if attachment.number_of_sub_items else None


def _load(attachment: Any) -> None:
    """libpff makes the mail a sub-item of its attachment once it has been asked for it."""
    import pypff

    if type(attachment) is not pypff.attachment or pypff.attachment.__basicsize__ != _WRAPPER_BYTES:
        return
    library = ctypes.PyDLL(pypff.__file__)
    if not hasattr(library, "libpff_attachment_get_item"):  # a build for Windows exports only the module
        return
    item, message = ctypes.c_void_p.from_address(id(attachment) + object.__basicsize__), ctypes.c_void_p()
    if library.libpff_attachment_get_item(item, ctypes.byref(message), None) == 1:
        library.libpff_item_free(ctypes.byref(message), None)
