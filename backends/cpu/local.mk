module_PROGRAMS += backends/cpu.so
backends_cpu_so_SOURCES = backends/cpu/cpu.c backends/export.c backends/orbit_prepare.c
backends_cpu_so_SOURCES += backends/cpu/median.c backends/cpu/median.h
backends_cpu_so_SOURCES += backends/cpu/reference.c backends/cpu/reference.h
backends_cpu_so_CPPFLAGS = $(AM_CPPFLAGS) $(FFTW_CFLAGS)
backends_cpu_so_LDFLAGS = $(AM_LDFLAGS) -shared -Wl,--no-undefined
backends_cpu_so_LDADD = $(FFTW_LIBS) $(COMMON_LDADD)
