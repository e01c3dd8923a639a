# Both GPU back ends are one pipeline, over the few calls of backends/gpu/api.h.
GPU_PIPELINE = backends/gpu/api.h backends/gpu/backend.c \
	backends/gpu/job.c backends/gpu/job.h backends/gpu/names.c backends/gpu/names.h \
	backends/gpu/request.c backends/gpu/request.h backends/gpu/trial.c backends/gpu/trial.h \
	backends/gpu/script.c backends/gpu/script.h backends/gpu/shape.c backends/gpu/shape.h \
	backends/gpu/true_time.c backends/gpu/true_time.h backends/gpu/workspace.c backends/gpu/workspace.h \
	backends/gpu/tables.c backends/gpu/tables.h backends/backend.h backends/export.c backends/orbit_prepare.c
KERNEL_TEXTS = backends/portable.h backends/orbit.h \
	$(sort $(patsubst $(srcdir)/%,%,$(wildcard $(addprefix $(srcdir)/backends/kernels/*.,cl h))))
CUDA_TEXTS = backends/cuda/kernels.cu backends/cuda/columns.cuh backends/cuda/rows.cuh
EXTRA_DIST += $(KERNEL_TEXTS) $(CUDA_TEXTS)

# A compiler cache cannot see what the assembler embeds, so a digest of those files goes into the flags.
embedding = -Wa,-I$(srcdir) -DEMBEDDED_DIGEST=$(shell cat $(filter %.cl %.fatbin $(addprefix %,$(KERNEL_TEXTS)),$^) \
	/dev/null | cksum | tr ' ' 0)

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

if HAVE_CUDA
module_PROGRAMS += backends/cuda.so
backends_cuda_so_SOURCES = $(GPU_PIPELINE) backends/cuda/context.c backends/cuda/context.h backends/cuda/cufft.c \
	backends/cuda/driver.c backends/cuda/driver.h backends/cuda/list.c backends/cuda/queue.c
backends_cuda_so_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CFLAGS) $(embedding)
backends_cuda_so_LDFLAGS = $(AM_LDFLAGS) -shared -Wl,--no-undefined
backends_cuda_so_LDADD = $(COMMON_LDADD) -ldl
backends/cuda/backends_cuda_so-context.$(OBJEXT): backends/cuda/exact.fatbin backends/cuda/screen.fatbin

backends/cuda/exact.fatbin backends/cuda/screen.fatbin: $(CUDA_TEXTS) $(KERNEL_TEXTS) config.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(NVCC) -fatbin -I$(srcdir) -DSCREEN=$(if $(findstring screen,$@),1,0) \
		-Wno-deprecated-gpu-targets $(if $(WERROR),-Werror all-warnings) $(NVCC_ARCH_FLAGS) $(NVCCFLAGS) \
		-o $@ $(srcdir)/backends/cuda/kernels.cu
CLEANFILES += backends/cuda/exact.fatbin backends/cuda/screen.fatbin
endif

include backends/cpu/local.mk
