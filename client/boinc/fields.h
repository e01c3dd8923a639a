/* A table of a record's members, by which it is read from XML, stored as JSON and freed. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>

#include "client/xml/reader.h"

enum member_type {
    MEMBER_TEXT,
    MEMBER_TEXTS,
    MEMBER_REAL,
    MEMBER_INT, /* an int or an enum */
    MEMBER_FLAG,
    MEMBER_LIST,   /* a GPtrArray of records */
    MEMBER_OBJECT, /* a json_t object */
};

struct member {
    const char *name;
    enum member_type type;
    size_t offset;
    bool from_xml; /* a server may set it, by an element of the same name; numbers are then never negative */
    const struct fields *item;
};

struct fields {
    size_t size;
    void (*destroy)(void *record);
    const struct member *members; /* ends with a NULL name */
};

#define MEMBER_OURS(record, name, type) {#name, MEMBER_##type, offsetof(struct record, name), false, NULL}
#define MEMBER_THEIRS(record, name, type) {#name, MEMBER_##type, offsetof(struct record, name), true, NULL}
#define MEMBER_LIST_OF(record, name, fields)                                                                 \
    {#name, MEMBER_LIST, offsetof(struct record, name), false, &(fields)}

/* Members that `object` lacks, as all do if it is NULL, are empty or zero. */
void *fields_from_json(const struct fields *fields, const json_t *object);

/* Sets or deletes the record's members in `object`, and leaves any others alone. */
void fields_to_json(const struct fields *fields, const void *record, json_t *object);

/* Replaces the members that `element` has. */
void fields_read_xml(const struct fields *fields, void *record, const struct xml *element);

void fields_free(const struct fields *fields, void *record);

/* Frees *text, and puts a copy of `value` in its place. */
void fields_set_text(char **text, const char *value);
