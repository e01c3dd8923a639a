/* Reading and writing BOINC's XML. */
#include <math.h>
#include <string.h>

#include "client/xml/reader.h"
#include "client/xml/writer.h"
#include "tests/unit/unit.h"

static struct xml *parse(const char *text)
{
    struct xml *root = xml_parse(text, strlen(text), "r", NULL);
    assert_non_null(root);
    return root;
}

static void assert_refused(const char *text, size_t size, const char *reason)
{
    g_autoptr(GError) error = NULL;
    assert_null(xml_parse(text, size, "r", &error));
    assert_non_null(strstr(error->message, reason));
}

static void reads_values(void **state G_GNUC_UNUSED)
{
    g_autoptr(XmlDocument) root = parse(
        "\xef\xbb\xbf<?xml version=\"1.0\"?>\r\n<!-- <r></r> --><r>\r\n"
        "<a> p&amp;q x&y &#195;&#169; &bad; &#0; </a><n>692.000000<!-- bytes --></n><huge>1e300</huge>"
        "<nan>nan</nan><on/><one>1</one><off>0</off><c><![CDATA[<c>&lt;]]></c><m x='1' p=\"low\"/></r>");
    assert_string_equal(xml_string(root, "a", NULL), "p&q x&y é &bad; &#0;");
    assert_int_equal(xml_integer(root, "n", 0), 692);
    assert_int_equal(xml_integer(root, "huge", -1), -1);
    assert_true(xml_real(root, "nan", 7) == 7);
    assert_true(xml_flag(root, "on") && xml_flag(root, "one"));
    assert_false(xml_flag(root, "off") || xml_flag(root, "absent"));
    assert_string_equal(xml_string(root, "c", NULL), "<c>&lt;");
    assert_string_equal(xml_attribute(xml_child(root, "m"), "p"), "low");
    assert_null(xml_attribute(xml_child(root, "m"), "q"));
}

static void the_last_value_counts(void **state G_GNUC_UNUSED)
{
    g_autoptr(XmlDocument) root =
        parse("<r><command_line>\n\n</command_line><n>1</n><on/><command_line>\n-i a\n</command_line>"
              "<n>2</n><on>0</on></r>");
    assert_string_equal(xml_string(root, "command_line", NULL), "-i a");
    assert_int_equal(xml_integer(root, "n", 0), 2);
    assert_false(xml_flag(root, "on"));
}

static void unescaped_text_hides_nothing(void **state G_GNUC_UNUSED)
{
    g_autoptr(XmlDocument) root = parse("<r><command_line>-x <r> </r> <!-- a<b</command_line>"
                                        "<name>a<b>c < d</i></name><br><ack>1</ack><ack>2</ack>"
                                        "<project_preferences><share>5</share></project_preferences></r>");
    g_autofree char *command = xml_raw(xml_child(root, "command_line"));
    assert_string_equal(command, "-x <r> </r> <!-- a<b");
    assert_string_equal(xml_string(root, "name", NULL), "a<b>c < d</i>");
    assert_string_equal(xml_text(xml_next(xml_child(root, "ack"), "ack")), "2");
    g_autoptr(XmlDocument) preferences = xml_parse_content(xml_child(root, "project_preferences"));
    assert_int_equal(xml_integer(preferences, "share", 0), 5);
}

static void every_cut_is_refused(void **state G_GNUC_UNUSED)
{
    const char *text = "<r><message>x</r></message><a><![CDATA[</r>]]></a><!-- </r> --></r>";
    for (size_t size = 0; size < strlen(text); size++)
        assert_refused(text, size, size < 3 ? "no <r>" : "cut short");
    xml_free(parse(text));
}

static void limits_hold(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) text = g_string_new("<r>");
    for (int i = 0; i < XML_MAX_DEPTH; i++)
        g_string_append(text, "<a>");
    assert_refused(text->str, text->len, "nested");
    g_string_assign(text, "<r>");
    for (int i = 0; i < XML_MAX_ELEMENTS; i++)
        g_string_append(text, "<a/>");
    assert_refused(text->str, text->len, "more than 1000000 elements");
}

static void writes_safe_lines(void **state G_GNUC_UNUSED)
{
    g_autoptr(GString) out = g_string_new(NULL);
    xml_put(out, "a", "<&>\n\x01");
    xml_put_real(out, "b", NAN);
    xml_put_lines(out, "k", "1\n.");
    xml_append_cdata(out, "]]></stderr_out>");
    assert_string_equal(out->str,
                        "<a>&lt;&amp;&gt;&#10;?</a>\n<b>0.000000</b>\n<k>\n1\n.\n</k>\n]] >< /stderr_out>");

    g_autofree char *long_text = g_strnfill(300, '&');
    xml_put_short(g_string_truncate(out, 0), "name", long_text);
    assert_in_range(out->len, 250, 254);
    assert_true(g_str_has_suffix(out->str, "&amp;</name>\n"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_values),
        cmocka_unit_test(the_last_value_counts),
        cmocka_unit_test(unescaped_text_hides_nothing),
        cmocka_unit_test(every_cut_is_refused),
        cmocka_unit_test(limits_hold),
        cmocka_unit_test(writes_safe_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
