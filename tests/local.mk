EXTRA_DIST += tests/platforms tests/requirements.txt tests/system tests/unit/unit.h

# A unit test is one file under tests/unit, named after its program.
UNIT_TESTS =
UNIT_TESTS += tests/unit/test_arecibo
UNIT_TESTS += tests/unit/test_batches
UNIT_TESTS += tests/unit/test_boinc_policy
UNIT_TESTS += tests/unit/test_boinc_recorded
UNIT_TESTS += tests/unit/test_boinc_week
UNIT_TESTS += tests/unit/test_candidate_properties
UNIT_TESTS += tests/unit/test_compare
UNIT_TESTS += tests/unit/test_engine
UNIT_TESTS += tests/unit/test_filter_bank
UNIT_TESTS += tests/unit/test_gpu
UNIT_TESTS += tests/unit/test_json_lines
UNIT_TESTS += tests/unit/test_kernel_source
UNIT_TESTS += tests/unit/test_known_answer
UNIT_TESTS += tests/unit/test_orbit_prepare
UNIT_TESTS += tests/unit/test_recheck
UNIT_TESTS += tests/unit/test_scheduler
UNIT_TESTS += tests/unit/test_scheduler_properties
UNIT_TESTS += tests/unit/test_screening
UNIT_TESTS += tests/unit/test_search_inputs
UNIT_TESTS += tests/unit/test_sensors
UNIT_TESTS += tests/unit/test_settings
UNIT_TESTS += tests/unit/test_shade
UNIT_TESTS += tests/unit/test_statistics
UNIT_TESTS += tests/unit/test_store
UNIT_TESTS += tests/unit/test_times
UNIT_TESTS += tests/unit/test_true_time
UNIT_TESTS += tests/unit/test_tuner
UNIT_TESTS += tests/unit/test_turns
UNIT_TESTS += tests/unit/test_xml
check_PROGRAMS += $(UNIT_TESTS)
TESTS += $(UNIT_TESTS)

# What a program links unless it says otherwise. Every program but the unit tests does.
LDADD = $(UNIT_LIBS) workunits/libworkunits.a $(CLIENT_LDADD) -ldl

tests_unit_test_arecibo_SOURCES = tests/unit/test_arecibo.c backends/cpu/median.c backends/cpu/reference.c
tests_unit_test_arecibo_CPPFLAGS = $(AM_CPPFLAGS) $(FFTW_CFLAGS) -DDEFAULT_TEST_DATA='"$(abs_srcdir)/../shared/data"'
tests_unit_test_arecibo_LDADD = $(FFTW_LIBS) $(LDADD)
tests_unit_test_boinc_recorded_CPPFLAGS = $(AM_CPPFLAGS) -DDEFAULT_TEST_DATA='"$(abs_srcdir)/../shared/data"'
tests_unit_test_boinc_week_SOURCES = tests/unit/test_boinc_week.c tests/fuzz/wrap.h
tests_unit_test_boinc_week_LDFLAGS = $(AM_LDFLAGS) $(WEEK_STAND_INS:%=-Wl,--wrap=%)
WEEK_STAND_INS = devices_all dispatch_places dispatch_memory project_server_time app_files_watch_is_known \
	app_files_watch_config
tests_unit_test_filter_bank_SOURCES = tests/unit/test_filter_bank.c backends/gpu/request.c backends/gpu/shape.c \
	backends/gpu/tables.c
tests_unit_test_gpu_SOURCES = tests/unit/test_gpu.c backends/orbit_prepare.c
tests_unit_test_shade_SOURCES = tests/unit/test_shade.c backends/gpu/request.c backends/gpu/shape.c
tests_unit_test_kernel_source_SOURCES = tests/unit/test_kernel_source.c backends/gpu/names.c backends/opencl/source.c
tests_unit_test_kernel_source_CPPFLAGS = $(AM_CPPFLAGS) $(embedding)
backends/opencl/tests_unit_test_kernel_source-source.$(OBJEXT): $(KERNEL_TEXTS)
tests_unit_test_statistics_SOURCES = tests/unit/test_statistics.c backends/cpu/median.c
tests_unit_test_store_CPPFLAGS = $(AM_CPPFLAGS) -DSTORED='"$(abs_srcdir)/tests/system/stored"'
tests_unit_test_true_time_SOURCES = tests/unit/test_true_time.c backends/gpu/true_time.c

include tests/apps/local.mk
include tests/fuzz/local.mk
include tests/mocks/local.mk
