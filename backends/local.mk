KERNEL_TEXTS = backends/portable.h backends/orbit.h \
	$(sort $(patsubst $(srcdir)/%,%,$(wildcard $(addprefix $(srcdir)/backends/kernels/*.,cl h))))
EXTRA_DIST += $(KERNEL_TEXTS)

# A compiler cache cannot see what the assembler embeds, so a digest of those files goes into the flags.
embedding = -Wa,-I$(srcdir) -DEMBEDDED_DIGEST=$(shell cat $(filter %.cl %.fatbin $(addprefix %,$(KERNEL_TEXTS)),$^) \
	/dev/null | cksum | tr ' ' 0)

include backends/cpu/local.mk
include backends/gpu/local.mk
include backends/cuda/local.mk
include backends/opencl/local.mk
