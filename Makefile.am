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
EXTRA_DIST = LICENSE NEWS.md README.md SECURITY.md docs quickstart pyproject.toml tests/requirements.txt tests/system tools

include common/local.mk
include backends/local.mk
include backends/cpu/local.mk
include workunits/local.mk
include workunits/engine/local.mk
include workunits/program/local.mk
include client/xml/local.mk
include client/local.mk
include client/scheduler/local.mk
include client/policy/local.mk
include client/sensors/local.mk
include client/watch/local.mk
include client/compare/local.mk
include client/sources/boinc/local.mk
include client/slot/local.mk
include client/import/local.mk
include packaging/boinc-app/local.mk
include packaging/boinc-project/local.mk
include client/spool/local.mk
include client/users/local.mk
include client/doctor/local.mk
include client/monitor/local.mk
include client/dashboard/local.mk
include client/gui_rpc/local.mk
include packaging/local.mk
include tests/local.mk
include tests/mocks/local.mk
include tests/apps/local.mk
include tests/fuzz/local.mk
include tools/lint.mk
