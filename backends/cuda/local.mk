CUDA_TEXTS = backends/cuda/kernels.cu backends/cuda/channels.cuh backends/cuda/columns.cuh backends/cuda/rows.cuh
EXTRA_DIST += $(CUDA_TEXTS)

if HAVE_CUDA
module_PROGRAMS += backends/cuda.so
backends_cuda_so_SOURCES = $(GPU_PIPELINE) backends/cuda/context.c backends/cuda/context.h backends/cuda/cufft.c \
	backends/cuda/driver.c backends/cuda/driver.h backends/cuda/list.c backends/cuda/queue.c
backends_cuda_so_CPPFLAGS = $(AM_CPPFLAGS) $(CUDA_CFLAGS) $(embedding)
backends_cuda_so_LDFLAGS = $(AM_LDFLAGS) -shared -Wl,--no-undefined
backends_cuda_so_LDADD = $(COMMON_LDADD) -ldl
backends/cuda/backends_cuda_so-context.$(OBJEXT): backends/cuda/exact.fatbin backends/cuda/screen.fatbin

backends/cuda/exact.fatbin backends/cuda/screen.fatbin: $(CUDA_TEXTS) $(KERNEL_TEXTS) config.h
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(NVCC) -fatbin --threads 0 -I$(srcdir) -DSCREEN=$(if $(findstring screen,$@),1,0) \
		-Wno-deprecated-gpu-targets $(if $(WERROR),-Werror all-warnings) $(NVCC_ARCH_FLAGS) $(NVCCFLAGS) \
		-o $@ $(srcdir)/backends/cuda/kernels.cu
CLEANFILES += backends/cuda/exact.fatbin backends/cuda/screen.fatbin
endif
