/* Puts a file's bytes, and a NUL after them, into the program as `const char name[]`. The assembler looks for
 * the file in the build folder and then in the source folder. */
#pragma once

#include <glib.h>

/* The digest is a comment to the assembler. It changes with the files, so that no compiler cache goes stale.
 */
#define EMBED(name, path)                                                                                    \
    __asm__(".pushsection .rodata\n.balign 16\n" #name ":\n.incbin \"" path                                  \
            "\"\n.byte 0\n.popsection # " G_STRINGIFY(EMBEDDED_DIGEST));                                     \
    extern const char name[] __attribute__((visibility("hidden"))) /* NOLINT(bugprone-macro-parentheses) */
