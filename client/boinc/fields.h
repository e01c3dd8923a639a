/* A table of a record's fields, by which it is read from XML, stored as JSON and freed. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

#include "client/xml/reader.h"

enum field_type {
    FIELD_TEXT,
    FIELD_TEXTS,
    FIELD_REAL,
    FIELD_INT, /* an int or an enum */
    FIELD_FLAG,
    FIELD_LIST,   /* a GPtrArray of records */
    FIELD_OBJECT, /* a json_t object */
};

struct field {
    const char *name;
    enum field_type type;
    size_t offset;
    bool from_xml; /* a server may set it, by an element of the same name; numbers are then never negative */
    const struct fields *item;
};

struct fields {
    size_t size;
    void (*destroy)(void *record);
    const struct field *table; /* ends with a NULL name */
};

#define FIELD_OURS(record, name, type) {#name, FIELD_##type, offsetof(struct record, name), false, NULL}
#define FIELD_THEIRS(record, name, type) {#name, FIELD_##type, offsetof(struct record, name), true, NULL}
#define FIELD_LIST_OF(record, name, fields)                                                                  \
    {#name, FIELD_LIST, offsetof(struct record, name), false, &(fields)}

/* Fields that `object` lacks, as all do if it is NULL, are empty or zero. */
void *fields_from_json(const struct fields *fields, const json_t *object);

/* Sets or deletes the record's fields in `object`, and leaves any others alone. */
void fields_to_json(const struct fields *fields, const void *record, json_t *object);

/* Replaces the fields that `element` has. */
void fields_read_xml(const struct fields *fields, void *record, const struct xml *element);

void fields_free(const struct fields *fields, void *record);

/* Frees *text, and puts a copy of `value` in its place. */
void fields_set_text(char **text, const char *value);
