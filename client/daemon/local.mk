client_libclient_a_SOURCES += client/daemon/assembly.c client/daemon/assembly.h
client_libclient_a_SOURCES += client/daemon/daemon.c client/daemon/daemon.h
client_libclient_a_SOURCES += client/daemon/modules.c client/daemon/modules.h
client_libclient_a_SOURCES += client/daemon/notify.c client/daemon/notify.h
client_libclient_a_SOURCES += client/daemon/privacy.c client/daemon/privacy.h
client_libclient_a_SOURCES += client/daemon/routes.c
client_libclient_a_SOURCES += client/daemon/runners.c
client_libclient_a_SOURCES += client/daemon/upkeep.c client/daemon/upkeep.h
