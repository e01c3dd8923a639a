# The library that is loaded into other people's programs. It links nothing but glibc, whose older releases keep
# threads and dlopen in libraries of their own.
module_PROGRAMS += preload/preload.so
preload_preload_so_SOURCES = preload/board.c preload/board.h preload/costs.c preload/costs.h preload/cuda.c \
	preload/glibc.h preload/hooks.c preload/hooks.h preload/lanes.c preload/lanes.h preload/launch.c \
	preload/launch.h preload/opencl.c preload/pace.c preload/pace.h preload/process.c preload/process.h \
	preload/profile.c preload/profile.h preload/shared.h preload/stock.c preload/stock.h preload/waits.c \
	preload/waits.h preload/windows.c preload/windows.h
preload_preload_so_LDFLAGS = -shared -Wl,--no-undefined,-z,nodelete,--no-as-needed
preload_preload_so_LDADD = -l:libdl.so.2 -l:libpthread.so.0

# Its dlsym must end in a jump, whatever the build's flags.
preload/hooks.$(OBJEXT): override CFLAGS += -O2 -foptimize-sibling-calls
# Other people's programs have no sanitizer's runtime.
preload/%: SANITIZERS =
# Link-time optimisation would part the bindings of glibc.h from the calls that they are for.
preload/%: override CFLAGS += -fno-lto
