EXTRA_DIST += tests/platforms

# A unit test is one file under tests/unit, named after its program.
UNIT_LDADD = $(UNIT_LIBS) $(COMMON_LDADD)

check_PROGRAMS += tests/unit/test_times
TESTS += tests/unit/test_times
tests_unit_test_times_SOURCES = tests/unit/test_times.c tests/unit/unit.h
tests_unit_test_times_LDADD = $(UNIT_LDADD)

check_PROGRAMS += tests/unit/test_gpu
TESTS += tests/unit/test_gpu
tests_unit_test_gpu_SOURCES = tests/unit/test_gpu.c backends/orbit_prepare.c
tests_unit_test_gpu_LDADD = $(UNIT_LDADD) -ldl

check_PROGRAMS += tests/unit/test_candidate_properties
TESTS += tests/unit/test_candidate_properties
tests_unit_test_candidate_properties_LDADD = $(UNIT_LIBS) $(SEARCH_LDADD)
