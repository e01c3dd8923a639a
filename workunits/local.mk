noinst_LIBRARIES += workunits/libworkunits.a
workunits_libworkunits_a_SOURCES = backends/orbit_prepare.c backends/orbit_prepare.h backends/packed.h
workunits_libworkunits_a_SOURCES += workunits/overlap.c workunits/overlap.h
workunits_libworkunits_a_SOURCES += workunits/passes.c workunits/progress.c workunits/unit.h
workunits_libworkunits_a_SOURCES += workunits/sizes.c workunits/sizes.h
workunits_libworkunits_a_SOURCES += workunits/workunit.c workunits/workunit.h
SEARCH_LDADD = workunits/libworkunits.a workunits/liboptions.a $(COMMON_LDADD) -ldl

bin_PROGRAMS += pulsard-search
pulsard_search_SOURCES =
pulsard_search_LDFLAGS = $(AM_LDFLAGS) -Wl,--export-dynamic-symbol=sched_yield
pulsard_search_LDFLAGS += -Wl,-rpath,'$$ORIGIN/../lib/pulsard/bundled'
pulsard_search_LDADD = $(SEARCH_LDADD) $(BOINC_LIBS)

include workunits/options/local.mk
include workunits/input/local.mk
include workunits/cleaning/local.mk
include workunits/results/local.mk
include workunits/engine/local.mk
include workunits/worker/local.mk
include workunits/astronomy/local.mk
include workunits/bench/local.mk
include workunits/program/local.mk
