"""The form in which Outlook stores a mail's RTF body, after [MS-OXRTFCP]."""

import struct

_WINDOW = 4096
_OPENING = (
    rb"{\rtf1\ansi\mac\deff0\deftab720{\fonttbl;}{\f0\fnil \froman \fswiss \fmodern \fscript \fdecor MS Sans Serif"
    rb"SymbolArialTimes New RomanCourier{\colortbl\red0\green0\blue0"
    b"\r\n"
    rb"\par \pard\plain\f0\fs20\b\i\u\tab\tx"
)
"""What the window holds at first."""


def unpacked(data: bytes) -> bytes:
    if data[8:12] != b"LZFu":
        return data[16:]
    text, at = bytearray(bytes(_WINDOW) + _OPENING), 16
    first = len(text)
    while at < len(data):
        flags = data[at]
        at += 1
        for bit in range(8):
            if not flags >> bit & 1:
                text += data[at : at + 1]
                at += 1
                continue
            place, length = divmod(int.from_bytes(data[at : at + 2]), 16)
            at += 2
            distance = (len(text) - place) % _WINDOW
            if not distance or at > len(data):
                return bytes(text[first:])
            start, length = len(text) - distance, length + 2
            text += (text[start : start + length] * length)[:length]  # it may repeat what it writes
    return bytes(text[first:])


def packed(rtf: bytes) -> bytes:
    """In the form that has no compression."""
    return struct.pack("<II4sI", len(rtf) + 12, len(rtf), b"MELA", 0) + rtf
