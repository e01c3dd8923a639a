client_libclient_a_SOURCES += client/import/import.c
client_libclient_a_SOURCES += client/import/stock.c client/import/stock.h
