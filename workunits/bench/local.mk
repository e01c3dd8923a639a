pulsard_search_SOURCES += workunits/bench/bench.c
pulsard_search_SOURCES += workunits/bench/measure.c workunits/bench/measure.h
pulsard_search_SOURCES += workunits/bench/sample.c workunits/bench/sample.h
