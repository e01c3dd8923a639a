client_libclient_a_SOURCES += client/sources/source.c
