client_libclient_a_SOURCES += client/commands/compare.c client/compare/route.c
client_libclient_a_SOURCES += client/compare/compare.c client/compare/compare.h
client_libclient_a_SOURCES += client/compare/groups.c client/compare/groups.h
client_libclient_a_SOURCES += client/compare/interval.c client/compare/interval.h
client_libclient_a_SOURCES += client/compare/throughput.c client/compare/throughput.h
client_libclient_a_SOURCES += client/compare/verdict.c client/compare/verdict.h

check_PROGRAMS += tests/unit/test_compare
TESTS += tests/unit/test_compare
tests_unit_test_compare_SOURCES = tests/unit/test_compare.c tests/unit/unit.h
tests_unit_test_compare_LDADD = $(UNIT_LIBS) $(CLIENT_LDADD)
