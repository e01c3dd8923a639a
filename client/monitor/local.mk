client_libclient_a_SOURCES += client/monitor/candidates.c client/monitor/candidates.h
client_libclient_a_SOURCES += client/monitor/metrics.c client/monitor/metrics.h
client_libclient_a_SOURCES += client/monitor/monitor.c client/monitor/monitor.h
client_libclient_a_SOURCES += client/monitor/stderr.c client/monitor/stderr.h
client_libclient_a_SOURCES += client/monitor/timeline.c client/monitor/timeline.h
client_libclient_a_SOURCES += client/monitor/totals.c client/monitor/totals.h
