module_PROGRAMS += backends/opencl.so
backends_opencl_so_SOURCES = $(GPU_PIPELINE) backends/opencl/cache.c backends/opencl/context.c \
	backends/opencl/context.h backends/opencl/list.c backends/opencl/program.c backends/opencl/queue.c \
	backends/opencl/source.c backends/opencl/source.h
backends_opencl_so_CPPFLAGS = $(AM_CPPFLAGS) $(OPENCL_CFLAGS) $(embedding)
backends_opencl_so_LDFLAGS = $(AM_LDFLAGS) -shared -Wl,--no-undefined
backends_opencl_so_LDADD = backends/opencl/libvkfft.a $(OPENCL_LIBS) $(COMMON_LDADD)
backends/opencl/backends_opencl_so-source.$(OBJEXT): $(KERNEL_TEXTS)

# VkFFT only writes kernel text, and optimising it takes minutes.
noinst_LIBRARIES += backends/opencl/libvkfft.a
backends_opencl_libvkfft_a_SOURCES = backends/opencl/vkfft.c
backends_opencl_libvkfft_a_CPPFLAGS = $(AM_CPPFLAGS) $(OPENCL_CFLAGS)
backends/opencl/libvkfft_a-vkfft.$(OBJEXT): override CFLAGS += -O0 -g0 -U_FORTIFY_SOURCE -w
