noinst_LIBRARIES += client/libclient.a
client_libclient_a_CPPFLAGS = $(AM_CPPFLAGS) $(DAEMON_CFLAGS)
client_libclient_a_SOURCES =
AM_CPPFLAGS += -DSYSCONFDIR='"$(sysconfdir)"'
CLIENT_LDADD = client/libclient.a workunits/liboptions.a $(DAEMON_LIBS) $(COMMON_LDADD)

bin_PROGRAMS += pulsard
pulsard_SOURCES = client/main.c
pulsard_LDADD = $(CLIENT_LDADD)

# A folder's sources include only its own headers and those of the folders above it here; see `make lint-layers`.
include client/base/local.mk
include client/xml/local.mk
include client/store/local.mk
include client/settings/local.mk
include client/http/local.mk
include client/boinc/local.mk
include client/core/local.mk
include client/users/local.mk
include client/devices/local.mk
include client/sampler/local.mk
include client/keeper/local.mk
include client/sensors/local.mk
include client/scheduler/local.mk
include client/sources/local.mk
include client/sources/boinc/local.mk
include client/sources/boinc/manager/local.mk
include client/sources/local/local.mk
include client/runners/slot/local.mk
include client/runners/worker/local.mk
include client/policy/local.mk
include client/monitor/local.mk
include client/compare/local.mk
include client/watch/local.mk
include client/dashboard/local.mk
include client/api/local.mk
include client/gui_rpc/local.mk
include client/daemon/local.mk
include client/commands/local.mk
include client/commands/doctor/local.mk
include client/commands/import/local.mk
include client/commands/spool/local.mk
