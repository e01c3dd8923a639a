/* Mesa's OpenCL platform, which lists only the cards of the drivers that a variable names. */
#pragma once

#define RUSTICL_PLATFORM "rusticl"
#define RUSTICL_VARIABLE "RUSTICL_ENABLE"

/* For where the user has set none. Mesa ignores names that it lacks. A value replaces Mesa's own default, so
 * this holds every driver that some release enables by itself. llvmpipe is slower than our cpu back end. */
#define RUSTICL_DRIVERS "radeonsi,iris,asahi,freedreno,panfrost"
