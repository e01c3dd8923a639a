/* Binds the library to glibc's oldest symbols, so that it also loads in a program that brings an older glibc
 * than it was built with. These functions got new versions when they moved into libc itself. */
#pragma once

#if defined(__x86_64__)
#define GLIBC_OLDEST "GLIBC_2.2.5"
#elif defined(__aarch64__) || defined(__powerpc64__)
#define GLIBC_OLDEST "GLIBC_2.17"
#elif defined(__riscv)
#define GLIBC_OLDEST "GLIBC_2.27"
#else
#define GLIBC_OLDEST "GLIBC_2.36"
#endif

#define GLIBC_BIND(name) __asm__(".symver " #name "," #name "@" GLIBC_OLDEST)
