/* Known pulsars, from the parameter files of TEMPO, TEMPO2, PINT and psrcat, one after the other in a file.
 */
#pragma once

#include "workunits/input/series.h"
#include "workunits/input/zap.h"

#define KNOWN_SIZE_LIMIT ((size_t)64 << 20)
#define KNOWN_PULSAR_LIMIT 10000

struct known_pulsar {
    char name[48];     /* printable */
    double spin[3];    /* the frequency and its first two derivatives */
    double epoch_mjd;  /* when those hold; or NAN */
    double orbit_beta; /* its greatest speed along the line of sight, over that of light */
};

/* An array of struct known_pulsar, which has at least one. */
GArray *known_read(const char *path, GError **error);

/* Where the pulsar's fundamental may be in this series, of which only the header counts. */
struct zap_band known_band(const struct known_pulsar *pulsar, const struct series *series);

/* Appends a struct zap_band for each of the harmonics that are zapped. */
void known_add_bands(GArray *bands, const struct known_pulsar *pulsar, const struct series *series);
