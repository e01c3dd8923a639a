client_libclient_a_SOURCES += client/commands/doctor/access.c
client_libclient_a_SOURCES += client/commands/doctor/cards.c
client_libclient_a_SOURCES += client/commands/doctor/doctor.c client/commands/doctor/doctor.h
client_libclient_a_SOURCES += client/commands/doctor/projects.c
