noinst_LIBRARIES += common/libcommon.a
common_libcommon_a_SOURCES = common/clock.c common/clock.h
common_libcommon_a_SOURCES += common/checkpoint_files.c common/checkpoint_files.h
common_libcommon_a_SOURCES += common/embed.h
common_libcommon_a_SOURCES += common/error.c common/error.h
common_libcommon_a_SOURCES += common/file.c common/file.h
common_libcommon_a_SOURCES += common/json_lines.c common/json_lines.h
common_libcommon_a_SOURCES += common/kind.c common/kind.h
common_libcommon_a_SOURCES += common/last_words.c common/last_words.h
common_libcommon_a_SOURCES += common/log.c common/log.h
common_libcommon_a_SOURCES += common/progress.c common/progress.h
common_libcommon_a_SOURCES += common/rusticl.h
common_libcommon_a_SOURCES += common/times.c common/times.h

COMMON_LDADD = common/libcommon.a $(COMMON_LIBS) -lm
