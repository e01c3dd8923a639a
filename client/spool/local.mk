client_libclient_a_SOURCES += client/spool/caller.h client/spool/collect.c client/spool/send.c
client_libclient_a_SOURCES += client/spool/receipts.c client/spool/receipts.h
client_libclient_a_SOURCES += client/spool/spool.c client/spool/spool.h
