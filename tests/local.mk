# A unit test is one file under tests/unit, named after its program.
UNIT_LDADD = $(UNIT_LIBS) $(COMMON_LDADD)

check_PROGRAMS += tests/unit/test_times
TESTS += tests/unit/test_times
tests_unit_test_times_SOURCES = tests/unit/test_times.c tests/unit/unit.h
tests_unit_test_times_LDADD = $(UNIT_LDADD)
