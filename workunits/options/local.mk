# All of the search that the daemon links.
noinst_LIBRARIES += workunits/liboptions.a
workunits_liboptions_a_SOURCES =
workunits_liboptions_a_SOURCES += workunits/options/flags.c workunits/options/flags.h
workunits_liboptions_a_SOURCES += workunits/options/formats.c workunits/options/formats.h
workunits_liboptions_a_SOURCES += workunits/options/names.c workunits/options/names.h
workunits_liboptions_a_SOURCES += workunits/options/options.c workunits/options/options.h
workunits_liboptions_a_SOURCES += workunits/options/stamps.c workunits/options/stamps.h
