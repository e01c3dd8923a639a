client_libclient_a_SOURCES += client/sources/local/local.c client/sources/local/local.h
client_libclient_a_SOURCES += client/sources/local/spool.c client/sources/local/spool.h
