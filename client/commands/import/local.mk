client_libclient_a_SOURCES += client/commands/import/import.c
client_libclient_a_SOURCES += client/commands/import/standing.c client/commands/import/standing.h
client_libclient_a_SOURCES += client/commands/import/stock.c client/commands/import/stock.h
client_libclient_a_SOURCES += client/commands/import/habits.c client/commands/import/habits.h
