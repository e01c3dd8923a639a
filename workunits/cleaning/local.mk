workunits_libworkunits_a_SOURCES += workunits/cleaning/fourier.c workunits/cleaning/fourier.h
workunits_libworkunits_a_SOURCES += workunits/cleaning/knots.c workunits/cleaning/knots.h
workunits_libworkunits_a_SOURCES += workunits/cleaning/low_bins.c workunits/cleaning/low_bins.h
workunits_libworkunits_a_SOURCES += workunits/cleaning/subtract.c workunits/cleaning/subtract.h
workunits_libworkunits_a_SOURCES += workunits/cleaning/track.c workunits/cleaning/track.h
