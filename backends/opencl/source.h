/* The kernels' text, as OpenCL programs. */
#pragma once

/* The whole text of the program that holds the kernel of this full name, with its variant defined; the
 * caller frees it. Kernels of one program get equal texts. NULL if no file has a line that begins with
 * `KERNEL(entry,`. */
char *source_of_kernel(const char *name);
