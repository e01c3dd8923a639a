client_libclient_a_SOURCES += client/sensors/internal.h client/sensors/nvml_api.h client/sensors/once.c
client_libclient_a_SOURCES += client/sensors/drm.c client/sensors/drm.h
client_libclient_a_SOURCES += client/sensors/estimate.c client/sensors/estimate.h
client_libclient_a_SOURCES += client/sensors/fdinfo.c client/sensors/fdinfo.h
client_libclient_a_SOURCES += client/sensors/heat.c client/sensors/heat.h
client_libclient_a_SOURCES += client/sensors/meter.c client/sensors/meter.h
client_libclient_a_SOURCES += client/sensors/nvml.c client/sensors/nvml.h
client_libclient_a_SOURCES += client/sensors/plausible.c client/sensors/plausible.h
client_libclient_a_SOURCES += client/sensors/procs.c client/sensors/procs.h
client_libclient_a_SOURCES += client/sensors/sampler.c client/sensors/sampler.h
client_libclient_a_SOURCES += client/sensors/sensors.c client/sensors/sensors.h
client_libclient_a_SOURCES += client/sensors/sysfs.c client/sensors/sysfs.h
client_libclient_a_SOURCES += client/sensors/usage.c client/sensors/usage.h

noinst_PROGRAMS += tests/mocks/nvml.so
tests_mocks_nvml_so_SOURCES = tests/mocks/nvml.c $(MOCK_SOURCES_COMMON)
tests_mocks_nvml_so_LDFLAGS = $(MOCK_LINKING)
tests_mocks_nvml_so_LDADD = $(COMMON_LIBS) -lm

check_PROGRAMS += tests/unit/test_sensors
TESTS += tests/unit/test_sensors
tests_unit_test_sensors_SOURCES = tests/unit/test_sensors.c tests/unit/unit.h
tests_unit_test_sensors_LDADD = $(UNIT_LIBS) $(CLIENT_LDADD)
