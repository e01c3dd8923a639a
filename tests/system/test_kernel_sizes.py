"""What the kernels need of a card, read from the CUDA back end's machine code. It has every kernel of the one
text in every variant."""

import struct

import pytest
from mocks import cuda_build

MACHINE_CODE = 2  # as against PTX


def images(fatbin):
    """(capability, ELF file) for each."""
    at = 16
    while at < len(fatbin):
        kind, header, size, capability = struct.unpack_from("<H2xIQ12xI", fatbin, at)
        if kind == MACHINE_CODE:
            yield capability, fatbin[at + header : at + header + size]
        at += header + size


def section_sizes(elf):
    table, count, names = struct.unpack_from("<Q12xHH", elf, 40)
    sections = [struct.unpack_from("<I20xQQ", elf, table + 64 * n) for n in range(count)]
    start = sections[names][1]
    return {elf[start + name : elf.index(0, start + name)].decode(): size for name, _, size in sections}


def test_no_kernel_takes_more_than_32_kb_of_shared_memory(build):
    cuda_build(build)
    taken = {}
    for module in ("exact", "screen"):
        for capability, elf in images((build / f"backends/cuda/{module}.fatbin").read_bytes()):
            if not elf.startswith(b"\x7fELF"):
                pytest.skip("this toolkit compresses its machine code")
            drivers_part = 1024 if capability >= 90 else 0
            for name, size in section_sizes(elf).items():
                if name.startswith(".nv.shared."):
                    taken[name, capability] = size - drivers_part
    assert {kernel: size for kernel, size in taken.items() if size > 32768} == {}
    assert {size for (name, _), size in taken.items() if ".rows_" in name} == {32768}
