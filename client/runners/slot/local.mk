client_libclient_a_SOURCES += client/runners/slot/blame.c client/runners/slot/blame.h
client_libclient_a_SOURCES += client/runners/slot/fallback.c client/runners/slot/fallback.h
client_libclient_a_SOURCES += client/runners/slot/init_data.c client/runners/slot/init_data.h
client_libclient_a_SOURCES += client/runners/slot/launch_spec.c client/runners/slot/launch_spec.h
client_libclient_a_SOURCES += client/runners/slot/library.c client/runners/slot/library.h
client_libclient_a_SOURCES += client/runners/slot/slots.c client/runners/slot/slots.h
