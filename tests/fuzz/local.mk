EXTRA_DIST += tests/fuzz/run tests/fuzz/seeds tests/sanitize tests/sanitize-slice.txt tests/leaks.txt

if SANITIZE
# One build serves the tests and the fuzz targets, so all that parses also counts its coverage.
# pointer-overflow is out for its objection to NULL + 0, the end of an empty array; ASan sees real overruns.
CHECKS = -fsanitize=address,undefined -fno-sanitize=pointer-overflow -fno-sanitize-recover=all
SANITIZERS = $(CHECKS) -fsanitize=fuzzer-no-link -fno-sanitize-coverage=stack-depth
# clang takes a variable that is only there for its clean-up to be unused.
AM_CFLAGS += $(SANITIZERS) -Wno-unused-variable -Wno-string-concatenation
AM_CXXFLAGS += $(SANITIZERS)
# Arithmetic needs no coverage, and would take too long without the optimiser.
backends/%.o client/scheduler/%.o tests/unit/%.o workunits/astronomy/%.o workunits/engine/%.o \
	workunits/tones.o workunits/recheck.o: SANITIZERS = $(CHECKS)
backends/cpu/%.o: override CFLAGS += -O1
# VkFFT is not ours. The tests' applications stand for other people's, and the mocks are loaded into those too.
backends/opencl/libvkfft_a-vkfft.o tests/apps/% tests/mocks/%: SANITIZERS =
# A module finds the sanitizers' library in the program that loads it.
%.so: override LDFLAGS += -Wl,-z,undefs

check-sanitized:
	@$(MAKE) check VERBOSE=1 TESTS='$(filter-out %/test_gpu,$(TESTS))'

check_PROGRAMS += tests/fuzz/fuzz
tests_fuzz_fuzz_SOURCES = tests/fuzz/main.c tests/fuzz/fuzz.h tests/fuzz/wrap.h tests/fuzz/world.c tests/fuzz/world.h
tests_fuzz_fuzz_SOURCES += tests/fuzz/client.c tests/fuzz/daemon.c tests/fuzz/flags.c tests/fuzz/search.c
tests_fuzz_fuzz_SOURCES += tests/fuzz/post.c
tests_fuzz_fuzz_SOURCES += workunits/astronomy/command.c workunits/astronomy/make_bank.c workunits/astronomy/metric.c
tests_fuzz_fuzz_SOURCES += workunits/astronomy/pace.c workunits/astronomy/placement.c
tests_fuzz_fuzz_SOURCES += tests/fuzz/ledger.c
tests_fuzz_fuzz_LDADD = client/libclient.a $(SEARCH_LDADD) $(CLIENT_LDADD)
tests_fuzz_fuzz_LDFLAGS = $(AM_LDFLAGS) -fsanitize=fuzzer $(FUZZ_STAND_INS:%=-Wl,--wrap=%)
FUZZ_STAND_INS = commands_table settings_read pool_run pool_post pool_remove timer_set fsync kill \
	store_open store_close store_write store_then store_await store_query desktop_user_is_active \
	http_start http_cancel http_position http_take_traffic \
	child_spawn child_destroy child_abandon child_kill child_pid \
	link_create link_call api_handle call_api g_file_get_contents evconnlistener_new_bind
endif
