"""The structures of preload/shared.h that the benchmarks and the tests read."""

import ctypes

SEATS = 64
VERSION = 2


class Orders(ctypes.Structure):
    """The head of a ledger."""

    _fields_ = (
        *((name, ctypes.c_uint32) for name in ("version", "task")),
        *((name, ctypes.c_int32) for name in ("sleep", "allow_cpu", "turns")),
        *((name, ctypes.c_double) for name in ("weight", "lightest", "heaviest", "duty")),
    )


class Seat(ctypes.Structure):
    _fields_ = (
        ("card_key", ctypes.c_uint64),
        ("pid", ctypes.c_int32),
        ("task", ctypes.c_uint32),
        *((name, ctypes.c_int64) for name in ("beat", "working", "asked", "window", "rest", "spans", "busy")),
        ("turn", ctypes.c_int64),
        ("lapse", ctypes.c_int64),
        ("weight", ctypes.c_double),
        ("padding", ctypes.c_char * 32),
    )
