client_libclient_a_SOURCES += client/commands/spool/caller.h
client_libclient_a_SOURCES += client/commands/spool/collect.c
client_libclient_a_SOURCES += client/commands/spool/receipts.c client/commands/spool/receipts.h
client_libclient_a_SOURCES += client/commands/spool/send.c
