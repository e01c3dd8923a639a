"""Makes BOINC's code-signing keys and signatures: 1024-bit RSA over the hex digits of an MD5."""

import functools
import hashlib
import random
import textwrap

EXPONENT = 65537


def hex_lines(*numbers):
    return "".join(f"{line}\n" for number in numbers for line in textwrap.wrap(f"{number:0256x}", 64)) + ".\n"


@functools.cache
def prime(seed):
    numbers = random.Random(seed)
    while True:
        n = numbers.getrandbits(512) | 3 << 510 | 1
        if n % EXPONENT != 1 and all(pow(base, n - 1, n) == 1 for base in (2, 3, 5, 7)):
            return n


class Key:
    """For tests only: the seed gives it away."""

    def __init__(self, seed):
        p, q = prime(2 * seed), prime(2 * seed + 1)
        self.modulus = p * q
        self.secret = pow(EXPONENT, -1, (p - 1) * (q - 1))

    def public(self):
        return "\n1024\n" + hex_lines(self.modulus, EXPONENT)

    def sign(self, data):
        block = b"\0\1" + b"\xff" * 93 + b"\0" + hashlib.md5(data).hexdigest().encode()
        return "\n" + hex_lines(pow(int.from_bytes(block, "big"), self.secret, self.modulus))
