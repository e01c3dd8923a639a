client_libclient_a_SOURCES += client/doctor/access.c client/doctor/cards.c client/doctor/doctor.c
client_libclient_a_SOURCES += client/doctor/doctor.h client/doctor/projects.c
