# Projects' own applications: the runner in the daemon, and the keeper of each slot.
client_libclient_a_SOURCES += client/runners/slots.c client/runners/slots.h
client_libclient_a_SOURCES += client/daemon/privacy.c client/daemon/privacy.h
client_libclient_a_SOURCES += client/slot/attributes.c client/slot/attributes.h
client_libclient_a_SOURCES += client/slot/contain.c client/slot/contain.h
client_libclient_a_SOURCES += client/slot/filter.c client/slot/filter.h
client_libclient_a_SOURCES += client/slot/folder.c client/slot/folder.h
client_libclient_a_SOURCES += client/slot/init_data.c client/slot/init_data.h
client_libclient_a_SOURCES += client/slot/keeper.c client/slot/keeper.h
client_libclient_a_SOURCES += client/slot/launch.c client/slot/launch.h
client_libclient_a_SOURCES += client/slot/line.c client/slot/line.h
client_libclient_a_SOURCES += client/slot/mailbox.c client/slot/mailbox.h
client_libclient_a_SOURCES += client/slot/order.c client/slot/order.h
client_libclient_a_SOURCES += client/slot/signed.c client/slot/signed.h
client_libclient_a_SOURCES += client/slot/tree.c client/slot/tree.h
client_libclient_a_SOURCES += client/slot/verdict.c client/slot/verdict.h
