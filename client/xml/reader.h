/* Reads BOINC's XML, which is not well-formed, into a tree.
 *
 * A "&" or "<" that starts nothing known is text, and so is a tag without a partner. Elements in which BOINC
 * puts unescaped text (command_line, cmdline, message, stderr_out, trickle_down and the two preference
 * blocks) have no children: they run to their end tag whatever they hold. The root must be closed, so a
 * document that was cut short is an error.
 *
 * Strings belong to the document. Every function takes NULL for an element and then finds nothing. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum { XML_MAX_BYTES = 64 << 20, XML_MAX_ELEMENTS = 1000000, XML_MAX_DEPTH = 64 };

struct xml;

/* Returns the first element named `root`, or NULL with a message that the caller prefixes with where the
 * text came from. The text is copied. */
struct xml *xml_parse(const char *text, size_t size, const char *root, GError **error);

/* Parses the content of an element that was taken as text, such as project_preferences. NULL if it cannot. */
struct xml *xml_parse_content(const struct xml *element);

/* For a file that a person wrote: fails, and names the line, if a tag was taken for text for want of a
 * partner. */
bool xml_check_pairs(const struct xml *root, GError **error);

/* Takes only what xml_parse and xml_parse_content return. */
void xml_free(struct xml *root);

typedef struct xml XmlDocument;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(XmlDocument, xml_free)

/* The first child, and the next sibling, of that name; of any name if it is NULL. */
const struct xml *xml_child(const struct xml *parent, const char *name);
const struct xml *xml_next(const struct xml *element, const char *name);

#define XML_EACH(item, parent, name)                                                                         \
    for (const struct xml *(item) = xml_child(parent, name); (item); (item) = xml_next(item, name))

const char *xml_name(const struct xml *element);

/* The value of a quoted attribute, or NULL. */
const char *xml_attribute(const struct xml *element, const char *name);

/* The content, trimmed, with entities and CDATA decoded, as valid UTF-8. */
const char *xml_text(const struct xml *element);

/* The length of the content, in bytes. */
size_t xml_size(const struct xml *element);

/* The content byte for byte. The caller frees it. */
char *xml_raw(const struct xml *element);

/* The value of the child of that name, or `otherwise` if there is none or it is not a finite number. Of
 * several the last counts, as in BOINC: create_work puts an empty command_line before a template's. */
const char *xml_string(const struct xml *parent, const char *name, const char *otherwise);
double xml_real(const struct xml *parent, const char *name, double otherwise);
int64_t xml_integer(const struct xml *parent, const char *name, int64_t otherwise);

/* True for <name/> and for <name>1</name>. */
bool xml_flag(const struct xml *parent, const char *name);
