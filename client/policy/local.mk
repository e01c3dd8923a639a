client_libclient_a_SOURCES += client/commands/pause.c client/commands/pause.h
client_libclient_a_SOURCES += client/commands/settings.c
client_libclient_a_SOURCES += client/policy/changes.c client/policy/changes.h
client_libclient_a_SOURCES += client/policy/choices.c client/policy/choices.h
client_libclient_a_SOURCES += client/policy/desktop.c client/policy/desktop.h
client_libclient_a_SOURCES += client/policy/courtesy.c client/policy/courtesy.h
client_libclient_a_SOURCES += client/policy/orders.c client/policy/orders.h
client_libclient_a_SOURCES += client/policy/reload.c client/policy/reload.h
client_libclient_a_SOURCES += client/policy/requests.c client/policy/requests.h

check_PROGRAMS += tests/unit/test_scheduler_properties
TESTS += tests/unit/test_scheduler_properties
tests_unit_test_scheduler_properties_SOURCES = tests/unit/test_scheduler_properties.c tests/unit/unit.h
tests_unit_test_scheduler_properties_LDADD = $(UNIT_LIBS) $(CLIENT_LDADD)

check_PROGRAMS += tests/unit/test_tuner
TESTS += tests/unit/test_tuner
tests_unit_test_tuner_SOURCES = tests/unit/test_tuner.c tests/unit/unit.h
tests_unit_test_tuner_LDADD = $(UNIT_LIBS) $(CLIENT_LDADD)
