# The flags and the names in them stand alone, since the daemon links them too.
noinst_LIBRARIES += workunits/liboptions.a
workunits_liboptions_a_SOURCES = workunits/flags.c workunits/flags.h
workunits_liboptions_a_SOURCES += workunits/formats.c workunits/formats.h
workunits_liboptions_a_SOURCES += workunits/names.c workunits/names.h
workunits_liboptions_a_SOURCES += workunits/options.c workunits/options.h
workunits_liboptions_a_SOURCES += workunits/stamps.c workunits/stamps.h

noinst_LIBRARIES += workunits/libworkunits.a
workunits_libworkunits_a_SOURCES = backends/orbit_prepare.c backends/orbit_prepare.h
workunits_libworkunits_a_SOURCES += workunits/agreement.c workunits/agreement.h
workunits_libworkunits_a_SOURCES += workunits/bank.c workunits/bank.h
workunits_libworkunits_a_SOURCES += workunits/chance.c workunits/chance.h
workunits_libworkunits_a_SOURCES += workunits/checkpoint.c workunits/checkpoint.h
workunits_libworkunits_a_SOURCES += workunits/output.c workunits/output.h
workunits_libworkunits_a_SOURCES += workunits/overlap.c workunits/overlap.h
workunits_libworkunits_a_SOURCES += workunits/noise.c workunits/noise.h
workunits_libworkunits_a_SOURCES += workunits/result.c workunits/result.h
workunits_libworkunits_a_SOURCES += workunits/series.c workunits/series.h
workunits_libworkunits_a_SOURCES += workunits/einstein.c workunits/presto.c workunits/sigproc.c workunits/readers.h
workunits_libworkunits_a_SOURCES += workunits/sky.c workunits/sky.h
workunits_libworkunits_a_SOURCES += workunits/resultfile.c workunits/resultfile.h
workunits_libworkunits_a_SOURCES += workunits/sizes.c workunits/sizes.h
workunits_libworkunits_a_SOURCES += workunits/table.c workunits/table.h
workunits_libworkunits_a_SOURCES += workunits/toplist.c workunits/toplist.h
workunits_libworkunits_a_SOURCES += workunits/workunit.c workunits/workunit.h
workunits_libworkunits_a_SOURCES += workunits/zap.c workunits/zap.h

SEARCH_LDADD = workunits/libworkunits.a workunits/liboptions.a $(COMMON_LDADD)
