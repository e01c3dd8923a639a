client_libclient_a_SOURCES += client/compare/compare.c client/compare/compare.h
client_libclient_a_SOURCES += client/compare/groups.c client/compare/groups.h
client_libclient_a_SOURCES += client/compare/interval.c client/compare/interval.h
client_libclient_a_SOURCES += client/compare/route.c
client_libclient_a_SOURCES += client/compare/throughput.c client/compare/throughput.h
client_libclient_a_SOURCES += client/compare/verdict.c client/compare/verdict.h
