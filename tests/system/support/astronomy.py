"""PRESTO and SIGPROC files written with numpy alone, and short ways to search them."""

import itertools
import struct

import numpy as np
import samples
from searching import run

INTERVAL = 250e-6
SPIN_HZ = 37.3
RUNS = itertools.count()

INF = """\
 Data file name without suffix          =  another name
 Telescope used                         =  Parkes
 Object being observed                  =  a=b
 J2000 Right Ascension (hh:mm:ss.ssss)  =  05:34:31.9700
 J2000 Declination     (dd:mm:ss.ssss)  =  -00:12:52.1000
 Epoch of observation (MJD)             =  59000.123456789012345
 Barycentered?           (1=yes, 0=no)  =  1
 Number of bins in the time series      =  {count}
 Width of each time series bin (sec)    =  {interval}
 Any breaks in the data? (1=yes, 0=no)  =  0
 Type of observation (EM band)          =  Radio
 Dispersion measure (cm-3 pc)           =  {dm}
 Any additional notes:
    Number of bins before trimming = 7
"""


def signal(count=20011, amplitude=0.6, seed=1, spin=SPIN_HZ, sharpness=20):
    pulses = np.exp(sharpness * (np.cos(2 * np.pi * spin * INTERVAL * np.arange(count)) - 1))
    return np.random.default_rng(seed).standard_normal(count) + amplitude * pulses


def write_dat(path, values, dm=12.5):
    np.asarray(values, "<f4").tofile(path)
    path.with_suffix(".inf").write_text(INF.format(count=len(values), interval=INTERVAL, dm=dm))
    return path


def write_tim(path, values, dtype="<f4", **keys):
    stored, order = np.asarray(values).astype(dtype), dtype[0]

    def string(text):
        return struct.pack(order + "i", len(text)) + text.encode()

    header = string("HEADER_START") + string("source_name") + string("odd")
    for key, value in {
        "data_type": 2,
        "nchans": 1,
        "nbits": 8 * stored.itemsize,
        "tsamp": INTERVAL,
        **keys,
    }.items():
        code = "b" if key == "signed" else "d" if isinstance(value, float) else "i"
        header += string(key) + struct.pack(order + code, value)
    path.write_bytes(header + string("HEADER_END") + stored.tobytes())
    return path


def search(build, series, *flags, backend="cpu", output=None):
    output = output or series.parent / f"run{next(RUNS)}.out"
    run(build, ["-i", series, "-o", output, *flags], backend)
    return samples.read_result(output)


def command(build, *words, code=0):
    """One of the astronomer's commands."""
    return run(build, words, None, code)
