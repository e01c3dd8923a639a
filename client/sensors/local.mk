client_libclient_a_SOURCES += client/sensors/boards.c client/sensors/boards.h
client_libclient_a_SOURCES += client/sensors/estimate.c client/sensors/estimate.h
client_libclient_a_SOURCES += client/sensors/internal.h
client_libclient_a_SOURCES += client/sensors/ledger.c client/sensors/ledger.h
client_libclient_a_SOURCES += client/sensors/meter.c client/sensors/meter.h
client_libclient_a_SOURCES += client/sensors/once.c
client_libclient_a_SOURCES += client/sensors/onlooker.c client/sensors/onlooker.h
client_libclient_a_SOURCES += client/sensors/sensors.c client/sensors/sensors.h
