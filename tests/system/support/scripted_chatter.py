"""Stands in for pulsard-search as scripted_sharing does, but its worker first logs LINES lines."""

import os
import signal
import sys

signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # as in a C program
if "--worker" in sys.argv:
    for number in range(int(os.environ["LINES"])):
        os.write(1 + number % 2, f"chatter {number:091}\n".encode())

import scripted_sharing  # noqa: E402, F401
