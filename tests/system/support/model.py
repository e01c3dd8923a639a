"""The search as docs/search.md defines it, in numpy: an oracle that shares no code with the product.

Only the resampler's indices and the zap noise must match to the bit; transforms are in double precision.
"""

import ctypes
import ctypes.util
import math
from dataclasses import dataclass

import numpy as np
from samples import Candidate

f32 = np.float32


@dataclass
class Flags:
    f0: float = 250
    false_alarm: float = 0.04
    padding: float = 1
    box: int = 1000
    whiten: bool = False

    def arguments(self):
        values = {"-f": self.f0, "-A": self.false_alarm, "-P": self.padding, "-B": self.box}
        return [str(word) for pair in values.items() for word in pair] + ["-W"] * self.whiten


def gsl_normals(seed, count):
    gsl = ctypes.CDLL(ctypes.util.find_library("gsl"))
    gsl.gsl_rng_alloc.restype = ctypes.c_void_p
    gsl.gsl_ran_gaussian_ziggurat.restype = ctypes.c_double
    generator = ctypes.c_void_p(gsl.gsl_rng_alloc(ctypes.c_void_p.in_dll(gsl, "gsl_rng_taus2")))
    gsl.gsl_rng_set(generator, ctypes.c_ulong(seed))
    normals = [gsl.gsl_ran_gaussian_ziggurat(generator, ctypes.c_double(1)) for _ in range(count)]
    gsl.gsl_rng_free(generator)
    return np.array(normals)


def whiten(series, padded, duration, bands, flags):
    spectrum = np.fft.rfft(series.astype(float), padded)
    power = np.abs(spectrum) ** 2
    power[0] = 0
    edge = (flags.box + 1) // 2
    windows = np.lib.stride_tricks.sliding_window_view(power, flags.box)
    medians = np.concatenate([np.median(windows[j : j + 2048], axis=1) for j in range(0, len(windows), 2048)])
    spectrum[edge : edge + len(medians)] *= np.sqrt(math.log(2) / medians)

    bins = [
        k for low, high in bands for k in range(int(low * duration + 0.5), int(high * duration + 0.5) + 1)
    ]
    bins = [k for k in bins if k < len(spectrum)]
    noise = gsl_normals(int(series[:1].view(np.uint32)[0]), 2 * len(bins)) * math.sqrt(flags.padding / 2)
    for k, value in zip(bins, noise.view(complex), strict=True):
        spectrum[k] = value
    spectrum[:edge] = spectrum[-edge:] = 0
    return np.fft.irfft(spectrum, padded)[: len(series)] * math.sqrt(padded)


def official_sinf(angle):
    n = round(angle / (math.pi / 2))
    r = angle - n * math.pi / 2
    sine = r * np.polyval([-0.00019517298981385725, 0.008332178146138854, -0.16666654943701084, 1], r * r)
    terms = [2.4390450703564542e-5, -0.001388676379437604, 0.041666623324344516, -0.49999999725108224, 1]
    cosine = np.polyval(terms, r * r)
    return f32([sine, cosine, -sine, -cosine][n % 4])


def source_indices(orbit, count, interval_us):
    period, tau, psi = map(f32, orbit)
    step, turn = f32(interval_us * 1e-6), f32(6.283185)
    rate = f32(1 / float(step))
    angles = [float(turn * f32(k)) / 64 for k in range(65)]
    sines, cosines = (f32([f"{f32(f(a)):.6f}" for a in angles]) for f in (math.sin, math.cos))

    i = np.arange(count, dtype=f32)
    u = np.modf(f32(1 / float(turn)) * (f32(2 * math.pi / float(period)) * (i * step) + psi))[0]
    u[u < 0] += f32(1)
    k = np.floor(u * f32(64) + f32(0.5)).astype(int)
    e = turn * (u - k.astype(f32) / f32(64))
    sine = (sines[k] + e * cosines[k]) - (e * (f32(0.5) * e)) * sines[k]
    position = i - ((tau * sine) * rate - (tau * official_sinf(float(psi))) * rate)
    assert position.dtype == f32
    length = np.flatnonzero(position < count - 1)[-1]
    return np.clip(np.floor(position[:length].astype(float) + 0.5).astype(int), 0, count - 1)


def log_chance(terms, total):
    logs = [m * math.log(total) - math.lgamma(m + 1) for m in range(terms)]
    return float(np.logaddexp.reduce(logs)) - total


def significance(terms, total):
    chance = math.exp(log_chance(terms, total))
    return -math.log10(chance) if chance else 320


def search(numbers, scale, interval_us, bank, bands, flags):
    """The candidates for the stored numbers of a series."""
    series = (numbers / scale).astype(f32)
    padded = int(float(f32(flags.padding) * f32(len(series))) + 0.5)
    padded += padded % 2
    bins, edge = padded // 2 + 1, (flags.box + 1) // 2
    duration = padded * interval_us * 1e-6
    fundamentals = min(bins - edge, int(float(f32(flags.f0) * f32(duration)) + 0.5))
    r = np.arange(edge, min(bins - edge, int(16 * float(f32(flags.f0)) * float(f32(duration)) + 0.5)))
    if flags.whiten:
        series = whiten(series, padded, duration, bands, flags)

    best, best_template = np.zeros((5, bins + 1)), np.zeros((5, bins + 1), dtype=int)
    for template, orbit in enumerate(bank):
        resampled = series[source_indices(orbit, len(series), interval_us)].astype(float)
        padding = np.full(padded - len(resampled), resampled.mean())
        power = np.abs(np.fft.rfft(np.concatenate([resampled, padding]))) ** 2 / padded
        power[0] = 0
        for level in range(5):
            n = 2**level
            sums = np.zeros(bins + 1)
            total = sum(power[(m * r + 8) // 16] for m in range(16 // n, 17, 16 // n))
            np.maximum.at(sums, (r + n // 2) // n, total)
            best_template[level][sums > best[level]] = template
            best[level] = np.maximum(best[level], sums)

    chance = float(f32(1 - (1 - float(f32(flags.false_alarm))) ** (1 / bins)))
    entries = []
    for level in range(5):
        n = 2**level
        for j in edge + np.argsort(-best[level][edge:fundamentals], kind="stable")[:100]:
            total = best[level][j]
            if total > 0 and chance > 0 and log_chance(n, total) < math.log(chance):
                entries.append((significance(n, total), total / math.sqrt(n), j, n, best_template[level][j]))
    chosen = {}
    for score, scaled, j, n, template in sorted(entries, reverse=True):
        if score > 0 and j not in chosen:
            orbit = [float(f32(value)) for value in bank[template]]
            chosen[j] = Candidate(float(f"{j * (1 / duration):.12f}"), *orbit, scaled, score, n)
    return list(chosen.values())[:100]
