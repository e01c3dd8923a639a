workunits_libworkunits_a_SOURCES += workunits/engine/batches.c workunits/engine/batches.h
workunits_libworkunits_a_SOURCES += workunits/engine/cards.c workunits/engine/cards.h
workunits_libworkunits_a_SOURCES += workunits/engine/channel.c workunits/engine/channel.h
workunits_libworkunits_a_SOURCES += workunits/engine/choice.c
workunits_libworkunits_a_SOURCES += workunits/engine/engine.c workunits/engine/engine.h
workunits_libworkunits_a_SOURCES += workunits/engine/flight.c
workunits_libworkunits_a_SOURCES += workunits/engine/internal.h
workunits_libworkunits_a_SOURCES += workunits/engine/sieve.c workunits/engine/sieve.h
workunits_libworkunits_a_SOURCES += workunits/engine/known_answer.c workunits/engine/known_answer.h
workunits_libworkunits_a_SOURCES += workunits/engine/ledger.c workunits/engine/ledger.h
workunits_libworkunits_a_SOURCES += workunits/engine/listing.c
workunits_libworkunits_a_SOURCES += workunits/engine/modes.h
workunits_libworkunits_a_SOURCES += workunits/engine/module.c workunits/engine/module.h
workunits_libworkunits_a_SOURCES += workunits/engine/probe.c workunits/engine/probe.h
workunits_libworkunits_a_SOURCES += workunits/engine/restart.c workunits/engine/restart.h
workunits_libworkunits_a_SOURCES += workunits/engine/stint.c workunits/engine/stint.h
workunits_libworkunits_a_SOURCES += workunits/engine/task.c workunits/engine/task.h
workunits_libworkunits_a_SOURCES += workunits/engine/trace.c workunits/engine/trace.h
workunits_libworkunits_a_SOURCES += workunits/engine/turns.c workunits/engine/turns.h
workunits_libworkunits_a_SOURCES += workunits/engine/verify.c
workunits_libworkunits_a_SOURCES += workunits/engine/worker.c
workunits_libworkunits_a_SOURCES += workunits/recheck.c workunits/recheck.h workunits/tones.c workunits/tones.h
SEARCH_LDADD += -ldl

check_PROGRAMS += tests/unit/test_known_answer
TESTS += tests/unit/test_known_answer
tests_unit_test_known_answer_SOURCES = tests/unit/test_known_answer.c
tests_unit_test_known_answer_LDADD = $(SEARCH_LDADD) $(UNIT_LDADD)

check_PROGRAMS += tests/unit/test_recheck
TESTS += tests/unit/test_recheck
tests_unit_test_recheck_SOURCES = tests/unit/test_recheck.c
tests_unit_test_recheck_LDADD = $(SEARCH_LDADD) $(UNIT_LDADD)

check_PROGRAMS += tests/unit/test_batches
TESTS += tests/unit/test_batches
tests_unit_test_batches_SOURCES = tests/unit/test_batches.c
tests_unit_test_batches_LDADD = $(SEARCH_LDADD) $(UNIT_LDADD)

check_PROGRAMS += tests/unit/test_engine
TESTS += tests/unit/test_engine
tests_unit_test_engine_SOURCES = tests/unit/test_engine.c
tests_unit_test_engine_LDADD = $(SEARCH_LDADD) $(UNIT_LDADD)

check_PROGRAMS += tests/unit/test_turns
TESTS += tests/unit/test_turns
tests_unit_test_turns_SOURCES = tests/unit/test_turns.c
tests_unit_test_turns_LDADD = $(SEARCH_LDADD) $(UNIT_LDADD)

check_PROGRAMS += tests/unit/test_sieve
TESTS += tests/unit/test_sieve
tests_unit_test_sieve_SOURCES = tests/unit/test_sieve.c
tests_unit_test_sieve_LDADD = $(SEARCH_LDADD) $(UNIT_LDADD)
