client_libclient_a_SOURCES += client/scheduler/shortage.c client/scheduler/shortage.h
