# Mock drivers, which tests/system/support/mocks.py puts in the real ones' places.
MOCK_SOURCES_COMMON = tests/mocks/scenario.c tests/mocks/scenario.h tests/mocks/pocl.h
MOCK_LINKING = $(AM_LDFLAGS) -shared -Wl,--no-undefined,-Bsymbolic,-z,nodelete

noinst_PROGRAMS += tests/mocks/opencl.so
tests_mocks_opencl_so_SOURCES = tests/mocks/opencl.c $(MOCK_SOURCES_COMMON)
tests_mocks_opencl_so_LDFLAGS = $(MOCK_LINKING)
tests_mocks_opencl_so_LDADD = $(COMMON_LIBS) -ldl

if HAVE_CUDA
noinst_PROGRAMS += tests/mocks/cuda.so
tests_mocks_cuda_so_SOURCES = tests/mocks/cuda.c tests/mocks/cuda_stock.c $(MOCK_SOURCES_COMMON)
tests_mocks_cuda_so_SOURCES += tests/mocks/processor.c tests/mocks/processor.h
tests_mocks_cuda_so_SOURCES += backends/gpu/names.c backends/opencl/source.c
tests_mocks_cuda_so_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CFLAGS) $(embedding)
tests_mocks_cuda_so_LDFLAGS = $(MOCK_LINKING)
tests_mocks_cuda_so_LDADD = $(COMMON_LIBS) -ldl
backends/opencl/tests_mocks_cuda_so-source.$(OBJEXT): $(KERNEL_TEXTS)

noinst_PROGRAMS += tests/mocks/cufft.so
tests_mocks_cufft_so_SOURCES = tests/mocks/cufft.c $(MOCK_SOURCES_COMMON)
tests_mocks_cufft_so_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CFLAGS) $(FFTW_CFLAGS)
tests_mocks_cufft_so_LDFLAGS = $(MOCK_LINKING)
tests_mocks_cufft_so_LDADD = $(FFTW_LIBS) $(COMMON_LIBS)
endif

# A CUDA driver that only keeps time, for the library in preload/.
check_PROGRAMS += tests/mocks/timed_card.so
tests_mocks_timed_card_so_SOURCES = tests/mocks/timed_card.c tests/mocks/timed_card.h
tests_mocks_timed_card_so_LDFLAGS = $(MOCK_LINKING)
tests_mocks_timed_card_so_LDADD =

# A disk that fails, for tests/system/support/disk.py.
noinst_PROGRAMS += tests/mocks/disk.so
tests_mocks_disk_so_SOURCES = tests/mocks/disk.c
tests_mocks_disk_so_LDFLAGS = $(AM_LDFLAGS) -shared
tests_mocks_disk_so_LDADD =

noinst_PROGRAMS += tests/mocks/fast_math.so
tests_mocks_fast_math_so_SOURCES = tests/mocks/fast_math.c
tests_mocks_fast_math_so_LDFLAGS = $(AM_LDFLAGS) -shared
tests_mocks_fast_math_so_LDADD = -ldl

noinst_PROGRAMS += tests/mocks/nvml.so
tests_mocks_nvml_so_SOURCES = tests/mocks/nvml.c $(MOCK_SOURCES_COMMON)
tests_mocks_nvml_so_LDFLAGS = $(MOCK_LINKING)
tests_mocks_nvml_so_LDADD = $(COMMON_LIBS) -lm

check_PROGRAMS += tests/mocks/jumping_clock.so
tests_mocks_jumping_clock_so_SOURCES = tests/mocks/jumping_clock.c
tests_mocks_jumping_clock_so_LDFLAGS = $(AM_LDFLAGS) -shared
tests_mocks_jumping_clock_so_LDADD =

check_PROGRAMS += tests/mocks/failing_backend.so
tests_mocks_failing_backend_so_SOURCES = tests/mocks/failing_backend.c
tests_mocks_failing_backend_so_LDFLAGS = $(AM_LDFLAGS) -shared
tests_mocks_failing_backend_so_LDADD = $(COMMON_LDADD)
