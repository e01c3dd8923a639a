# One make for the whole tree; each folder's local.mk adds to the lists below.

WARNINGS = -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wno-missing-field-initializers $(WERROR)
AM_CPPFLAGS = -I$(srcdir) -include config.h -D_GNU_SOURCE $(COMMON_CFLAGS)
# The search must round after every operation: no fused multiply-add, and no SLP vectoriser, which in
# GCC 12 can drop a round trip through float.
AM_CFLAGS = -std=c11 -pthread -fPIC -fvisibility=hidden -ffp-contract=off -fno-tree-slp-vectorize \
	$(WARNINGS) -Wstrict-prototypes -Wmissing-prototypes
AM_CXXFLAGS = $(WARNINGS)
AM_LDFLAGS = -pthread -Wl,--as-needed
ARFLAGS = cr

# Programs look for back ends in backends/ beside themselves, then in ../lib/pulsard.
moduledir = $(exec_prefix)/lib/pulsard

bin_PROGRAMS =
module_PROGRAMS =
check_PROGRAMS =
noinst_PROGRAMS =
noinst_LIBRARIES =
TESTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST = CONTRIBUTING.md LICENSE NEWS.md README.md SECURITY.md docs quickstart pyproject.toml tools

include common/local.mk
include preload/local.mk
include backends/local.mk
include workunits/local.mk
include client/local.mk
include packaging/local.mk
include tests/local.mk
include tools/lint.mk
