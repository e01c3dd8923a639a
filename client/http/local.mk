client_libclient_a_SOURCES += client/http/http.c client/http/http.h
client_libclient_a_SOURCES += client/http/multi.c client/http/multi.h
client_libclient_a_SOURCES += client/http/sink.c client/http/sink.h
