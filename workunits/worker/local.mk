workunits_libworkunits_a_SOURCES += workunits/worker/cpu_time.c workunits/worker/cpu_time.h
workunits_libworkunits_a_SOURCES += workunits/worker/listing.c
workunits_libworkunits_a_SOURCES += workunits/worker/modes.h
workunits_libworkunits_a_SOURCES += workunits/worker/worker.c
workunits_libworkunits_a_SOURCES += workunits/worker/worker_task.c workunits/worker/worker_task.h
