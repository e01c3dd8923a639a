client_libclient_a_SOURCES += client/api/attach.c client/api/attach.h
client_libclient_a_SOURCES += client/api/connections.c client/api/connections.h
client_libclient_a_SOURCES += client/api/control.c client/api/control.h
client_libclient_a_SOURCES += client/api/server.c client/api/server.h
client_libclient_a_SOURCES += client/api/views.c client/api/views.h
