client_libclient_a_SOURCES += client/users/peer.c client/users/peer.h
client_libclient_a_SOURCES += client/users/privacy.c client/users/privacy.h
