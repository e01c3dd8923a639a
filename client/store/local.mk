client_libclient_a_SOURCES += client/store/copies.c client/store/copies.h
client_libclient_a_SOURCES += client/store/copy.c client/store/copy.h
client_libclient_a_SOURCES += client/store/schema.c client/store/schema.h
client_libclient_a_SOURCES += client/store/seal.c client/store/seal.h
client_libclient_a_SOURCES += client/store/sql.c client/store/sql.h
client_libclient_a_SOURCES += client/store/store.c client/store/store.h
