noinst_LIBRARIES += client/xml/libxml.a
client_xml_libxml_a_SOURCES = client/xml/reader.c client/xml/reader.h client/xml/writer.c client/xml/writer.h

check_PROGRAMS += tests/unit/test_xml
TESTS += tests/unit/test_xml
tests_unit_test_xml_LDADD = client/xml/libxml.a $(UNIT_LDADD)
