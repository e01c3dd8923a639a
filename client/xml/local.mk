client_libclient_a_SOURCES += client/xml/reader.c client/xml/reader.h
client_libclient_a_SOURCES += client/xml/writer.c client/xml/writer.h
