/* Writes XML in the one style that every BOINC program reads, those that work line by line included: an
 * element to a line, containers on lines of their own, no attributes. Whatever the values hold, the result is
 * well-formed UTF-8. NULL text counts as empty. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

void xml_open(GString *out, const char *name);
void xml_close(GString *out, const char *name);

void xml_put(GString *out, const char *name, const char *text);

/* As xml_put, but cuts the text so that the line stays under 255 bytes, where old servers stop reading. */
void xml_put_short(GString *out, const char *name, const char *text);

void xml_put_integer(GString *out, const char *name, int64_t value);

/* With six decimals, whatever the locale. A value that is not finite is written as 0. */
void xml_put_real(GString *out, const char *name, double value);

/* <name/>, or nothing. */
void xml_put_flag(GString *out, const char *name, bool set);

/* Text of several lines, such as a key, with the tags on lines of their own. */
void xml_put_lines(GString *out, const char *name, const char *text);

/* The text alone, made safe for a CDATA section that the caller opens and closes. BOINC's readers look for
 * end tags even there, so "</" is broken up, as "]]>" is. */
void xml_append_cdata(GString *out, const char *text);
