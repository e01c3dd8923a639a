workunits_libworkunits_a_SOURCES += workunits/worker/ledger.c workunits/worker/ledger.h
workunits_libworkunits_a_SOURCES += workunits/worker/listing.c
workunits_libworkunits_a_SOURCES += workunits/worker/modes.h
workunits_libworkunits_a_SOURCES += workunits/worker/stint.c workunits/worker/stint.h
workunits_libworkunits_a_SOURCES += workunits/worker/worker.c
