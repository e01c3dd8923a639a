client_libclient_a_SOURCES += client/devices/device.c client/devices/device.h
client_libclient_a_SOURCES += client/devices/devices.c client/devices/devices.h
client_libclient_a_SOURCES += client/devices/health.c client/devices/health.h
client_libclient_a_SOURCES += client/devices/probe.c client/devices/probe.h
