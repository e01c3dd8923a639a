client_libclient_a_SOURCES += client/sources/boinc/manager/exchange.c client/sources/boinc/manager/exchange.h
client_libclient_a_SOURCES += client/sources/boinc/manager/manager.c client/sources/boinc/manager/manager.h
client_libclient_a_SOURCES += client/sources/boinc/manager/membership.c client/sources/boinc/manager/membership.h
client_libclient_a_SOURCES += client/sources/boinc/manager/orders.c client/sources/boinc/manager/orders.h
client_libclient_a_SOURCES += client/sources/boinc/manager/roll.c client/sources/boinc/manager/roll.h
