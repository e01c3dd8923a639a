client_libclient_a_SOURCES += client/watch/inside.c client/watch/inside.h
client_libclient_a_SOURCES += client/watch/link.c client/watch/link.h
client_libclient_a_SOURCES += client/watch/watch.c client/watch/watch.h
client_libclient_a_SOURCES += client/watch/watched.c client/watch/watched.h
