bin_PROGRAMS += pulsard-search
pulsard_search_SOURCES = workunits/program/main.c workunits/program/commands.h workunits/program/face.h
pulsard_search_SOURCES += workunits/program/bundle.c workunits/program/bundle.h
pulsard_search_SOURCES += workunits/program/record.c workunits/program/record.h
pulsard_search_SOURCES += workunits/program/shim.cpp workunits/program/shim.h
pulsard_search_SOURCES += workunits/astronomy/command.c workunits/astronomy/command.h
pulsard_search_SOURCES += workunits/astronomy/fold.c workunits/astronomy/fold.h
pulsard_search_SOURCES += workunits/astronomy/inspect.c
pulsard_search_SOURCES += workunits/astronomy/plot.c workunits/astronomy/plot.h
pulsard_search_SOURCES += workunits/astronomy/ranking.c workunits/astronomy/ranking.h
pulsard_search_SOURCES += workunits/astronomy/sift.c workunits/astronomy/sift.h
pulsard_search_SOURCES += workunits/astronomy/make_bank.c workunits/astronomy/simulate.c
pulsard_search_SOURCES += workunits/astronomy/metric.c workunits/astronomy/metric.h
pulsard_search_SOURCES += workunits/astronomy/pace.c workunits/astronomy/pace.h
pulsard_search_SOURCES += workunits/astronomy/placement.c workunits/astronomy/placement.h
pulsard_search_SOURCES += workunits/astronomy/validate.c
pulsard_search_SOURCES += workunits/program/slot.c
pulsard_search_SOURCES += workunits/program/patience.c workunits/program/patience.h
pulsard_search_SOURCES += workunits/program/stop.c workunits/program/stop.h
pulsard_search_SOURCES += workunits/program/terminal.c
pulsard_search_SOURCES += workunits/bench/bench.c workunits/bench/measure.c workunits/bench/measure.h
pulsard_search_SOURCES += workunits/bench/sample.c workunits/bench/sample.h
pulsard_search_SOURCES += workunits/engine/yield.c
pulsard_search_LDFLAGS = $(AM_LDFLAGS) -Wl,--export-dynamic-symbol=sched_yield
pulsard_search_LDFLAGS += -Wl,-rpath,'$$ORIGIN/../lib/pulsard/bundled'
pulsard_search_LDADD = $(SEARCH_LDADD) $(BOINC_LIBS)

check_PROGRAMS += tests/unit/test_orbit_prepare
TESTS += tests/unit/test_orbit_prepare
tests_unit_test_orbit_prepare_LDADD = $(UNIT_LIBS) $(SEARCH_LDADD)

check_PROGRAMS += tests/unit/test_search_inputs
TESTS += tests/unit/test_search_inputs
tests_unit_test_search_inputs_LDADD = $(UNIT_LIBS) $(SEARCH_LDADD)

check_PROGRAMS += tests/unit/test_statistics
TESTS += tests/unit/test_statistics
tests_unit_test_statistics_SOURCES = tests/unit/test_statistics.c backends/cpu/median.c
tests_unit_test_statistics_LDADD = $(UNIT_LIBS) $(SEARCH_LDADD)

check_PROGRAMS += tests/unit/test_arecibo
TESTS += tests/unit/test_arecibo
tests_unit_test_arecibo_SOURCES = tests/unit/test_arecibo.c backends/cpu/median.c backends/cpu/reference.c
tests_unit_test_arecibo_CPPFLAGS = $(AM_CPPFLAGS) $(FFTW_CFLAGS) -DDEFAULT_TEST_DATA='"$(abs_srcdir)/../shared/data"'
tests_unit_test_arecibo_LDADD = $(UNIT_LIBS) $(FFTW_LIBS) $(SEARCH_LDADD)

check_PROGRAMS += tests/mocks/failing_backend.so
tests_mocks_failing_backend_so_SOURCES = tests/mocks/failing_backend.c
tests_mocks_failing_backend_so_LDFLAGS = $(AM_LDFLAGS) -shared
tests_mocks_failing_backend_so_LDADD = $(COMMON_LDADD)
