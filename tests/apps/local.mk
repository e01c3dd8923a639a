# Applications on BOINC's own library, which the loopback project signs and serves.
TEST_APP_FILES = tests/apps/app.cpp tests/apps/app.h
TEST_APP_LIBS = $(BOINC_LIBS) $(COMMON_LIBS)

check_PROGRAMS += tests/apps/plain_app tests/apps/wrapper_app tests/apps/opencl_app tests/apps/no_display.so
tests_apps_plain_app_SOURCES = tests/apps/plain_app.c $(TEST_APP_FILES)
tests_apps_plain_app_LDADD = $(TEST_APP_LIBS)
tests_apps_wrapper_app_SOURCES = tests/apps/wrapper_app.c $(TEST_APP_FILES)
tests_apps_wrapper_app_LDADD = $(TEST_APP_LIBS)
tests_apps_opencl_app_SOURCES = tests/apps/opencl_app.cpp $(TEST_APP_FILES)
tests_apps_opencl_app_LDADD = -lboinc_opencl $(OPENCL_LIBS) $(TEST_APP_LIBS)
check_PROGRAMS += tests/apps/trickle_app
tests_apps_trickle_app_SOURCES = tests/apps/trickle_app.cpp $(TEST_APP_FILES)
tests_apps_trickle_app_LDADD = $(TEST_APP_LIBS)
tests_apps_no_display_so_SOURCES = tests/apps/no_display.c
tests_apps_no_display_so_LDFLAGS = $(AM_LDFLAGS) -shared
tests_apps_no_display_so_LDADD =
check_PROGRAMS += tests/apps/fast_clock.so
tests_apps_fast_clock_so_SOURCES = tests/apps/fast_clock.c
tests_apps_fast_clock_so_LDFLAGS = $(AM_LDFLAGS) -shared
tests_apps_fast_clock_so_LDADD =

# A program for `pulsard time`, which reaches OpenCL in either way.
check_PROGRAMS += tests/apps/kernels_app tests/apps/kernels_dlopen_app
tests_apps_kernels_app_SOURCES = tests/apps/kernels_app.c
tests_apps_kernels_app_LDADD = $(OPENCL_LIBS)
tests_apps_kernels_dlopen_app_SOURCES = tests/apps/kernels_app.c
tests_apps_kernels_dlopen_app_CPPFLAGS = $(AM_CPPFLAGS) -DBY_DLOPEN
tests_apps_kernels_dlopen_app_LDADD = -ldl

# Another, for the mock card that keeps time.
check_PROGRAMS += tests/apps/timed_app
tests_apps_timed_app_SOURCES = tests/apps/timed_app.c
tests_apps_timed_app_LDADD = -ldl
