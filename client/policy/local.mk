client_libclient_a_SOURCES += client/policy/auto_pause.c client/policy/auto_pause.h
client_libclient_a_SOURCES += client/policy/changes.c client/policy/changes.h
client_libclient_a_SOURCES += client/policy/desktop.c client/policy/desktop.h
client_libclient_a_SOURCES += client/policy/heat.c client/policy/heat.h
client_libclient_a_SOURCES += client/policy/reload.c client/policy/reload.h
client_libclient_a_SOURCES += client/policy/requests.c client/policy/requests.h
