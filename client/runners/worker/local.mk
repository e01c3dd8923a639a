client_libclient_a_SOURCES += client/runners/worker/watchdog.c
client_libclient_a_SOURCES += client/runners/worker/worker.c client/runners/worker/worker.h
client_libclient_a_SOURCES += client/runners/worker/worker_faults.c
client_libclient_a_SOURCES += client/runners/worker/worker_parts.h
client_libclient_a_SOURCES += client/runners/worker/worker_tasks.c
client_libclient_a_SOURCES += client/runners/worker/workers.c client/runners/worker/workers.h
