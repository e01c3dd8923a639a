client_libclient_a_SOURCES += client/settings/file.c client/settings/file.h
client_libclient_a_SOURCES += client/settings/hours.c client/settings/hours.h
client_libclient_a_SOURCES += client/settings/lists.c client/settings/lists.h
client_libclient_a_SOURCES += client/settings/rules.c client/settings/rules.h
client_libclient_a_SOURCES += client/settings/settings.c client/settings/settings.h
client_libclient_a_SOURCES += client/settings/table.c
client_libclient_a_SOURCES += client/settings/value.c client/settings/value.h
