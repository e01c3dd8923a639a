client_libclient_a_SOURCES += client/api/control.c client/api/control.h
client_libclient_a_SOURCES += client/commands/account.c client/commands/account.h
client_libclient_a_SOURCES += client/commands/control.c
client_libclient_a_SOURCES += client/http/http.c client/http/http.h
client_libclient_a_SOURCES += client/http/multi.c client/http/multi.h
client_libclient_a_SOURCES += client/http/sink.c client/http/sink.h
client_libclient_a_SOURCES += client/sources/boinc/account.c client/sources/boinc/account.h
client_libclient_a_SOURCES += client/sources/boinc/attach.c client/sources/boinc/attach.h
client_libclient_a_SOURCES += client/sources/boinc/backoff.c client/sources/boinc/backoff.h
client_libclient_a_SOURCES += client/sources/boinc/builtin.c client/sources/boinc/builtin.h
client_libclient_a_SOURCES += client/sources/boinc/contact.c
client_libclient_a_SOURCES += client/sources/boinc/content.c client/sources/boinc/content.h
client_libclient_a_SOURCES += client/sources/boinc/download.c
client_libclient_a_SOURCES += client/sources/boinc/estimate.c client/sources/boinc/estimate.h
client_libclient_a_SOURCES += client/sources/boinc/fetch.c client/sources/boinc/fetch.h
client_libclient_a_SOURCES += client/sources/boinc/files.c
client_libclient_a_SOURCES += client/sources/boinc/forecast.c client/sources/boinc/forecast.h
client_libclient_a_SOURCES += client/sources/boinc/host.c client/sources/boinc/host.h
client_libclient_a_SOURCES += client/sources/boinc/hub.c
client_libclient_a_SOURCES += client/sources/boinc/intake.c
client_libclient_a_SOURCES += client/sources/boinc/jobs.c
client_libclient_a_SOURCES += client/sources/boinc/network.c client/sources/boinc/network.h
client_libclient_a_SOURCES += client/sources/boinc/outcome.c
client_libclient_a_SOURCES += client/sources/boinc/outlook.c client/sources/boinc/outlook.h
client_libclient_a_SOURCES += client/sources/boinc/project.c
client_libclient_a_SOURCES += client/sources/boinc/records.c client/sources/boinc/records.h
client_libclient_a_SOURCES += client/sources/boinc/request.c client/sources/boinc/request.h
client_libclient_a_SOURCES += client/sources/boinc/shape.c client/sources/boinc/shape.h
client_libclient_a_SOURCES += client/sources/boinc/signature.c client/sources/boinc/signature.h
client_libclient_a_SOURCES += client/sources/boinc/source.c
client_libclient_a_SOURCES += client/sources/boinc/steer.c
client_libclient_a_SOURCES += client/sources/boinc/transfer.c client/sources/boinc/transfer.h
client_libclient_a_SOURCES += client/sources/boinc/upload.c
client_libclient_a_SOURCES += client/sources/boinc/url.c client/sources/boinc/url.h
client_libclient_a_SOURCES += client/sources/boinc/versions.c
client_libclient_a_SOURCES += client/sources/boinc/app_config.c client/sources/boinc/app_config.h
client_libclient_a_SOURCES += client/sources/boinc/volunteer.c client/sources/boinc/volunteer.h
client_libclient_a_SOURCES += client/sources/boinc/volunteer_files.c client/sources/boinc/volunteer_files.h
client_libclient_a_SOURCES += client/sources/boinc/boinc.h client/sources/boinc/bounds.h
client_libclient_a_SOURCES += client/sources/boinc/state.h

check_PROGRAMS += tests/unit/test_boinc_policy
TESTS += tests/unit/test_boinc_policy
tests_unit_test_boinc_policy_LDADD = $(UNIT_LIBS) $(CLIENT_LDADD)

check_PROGRAMS += tests/unit/test_boinc_recorded
TESTS += tests/unit/test_boinc_recorded
tests_unit_test_boinc_recorded_CPPFLAGS = $(AM_CPPFLAGS) -DDEFAULT_TEST_DATA='"$(abs_srcdir)/../shared/data"'
tests_unit_test_boinc_recorded_LDADD = $(UNIT_LIBS) $(CLIENT_LDADD)

check_PROGRAMS += tests/unit/test_boinc_week
TESTS += tests/unit/test_boinc_week
tests_unit_test_boinc_week_LDADD = $(UNIT_LIBS) $(CLIENT_LDADD)

check_PROGRAMS += tests/mocks/jumping_clock.so
tests_mocks_jumping_clock_so_SOURCES = tests/mocks/jumping_clock.c
tests_mocks_jumping_clock_so_LDFLAGS = $(AM_LDFLAGS) -shared
