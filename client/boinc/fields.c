#include "client/boinc/fields.h"

#include <math.h>
#include <string.h>

#include "client/boinc/bounds.h"

#define AT(type, record, field) (*(type *)((char *)(record) + (field)->offset))

void fields_set_text(char **text, const char *value)
{
    char *copy = g_strdup(value);
    g_free(*text);
    *text = copy;
}

static char *text_from_json(const json_t *value)
{
    return g_strdup(json_is_string(value) ? json_string_value(value) : "");
}

static void field_from_json(const struct field *field, void *record, json_t *value)
{
    size_t count = json_array_size(value);
    switch (field->type) {
    case FIELD_TEXT:
        AT(char *, record, field) = text_from_json(value);
        break;
    case FIELD_TEXTS:
        AT(char **, record, field) = g_new0(char *, count + 1);
        for (size_t i = 0; i < count; i++)
            AT(char **, record, field)[i] = text_from_json(json_array_get(value, i));
        break;
    case FIELD_REAL:
        AT(double, record, field) = json_number_value(value);
        break;
    case FIELD_INT:
        AT(int, record, field) = (int)json_integer_value(value);
        break;
    case FIELD_FLAG:
        AT(bool, record, field) = json_is_true(value);
        break;
    case FIELD_LIST:
        AT(GPtrArray *, record, field) = g_ptr_array_new_with_free_func(field->item->destroy);
        for (size_t i = 0; i < count; i++)
            g_ptr_array_add(AT(GPtrArray *, record, field),
                            fields_from_json(field->item, json_array_get(value, i)));
        break;
    case FIELD_OBJECT:
        AT(json_t *, record, field) = json_is_object(value) ? json_incref(value) : json_object();
        break;
    }
}

void *fields_from_json(const struct fields *fields, const json_t *object)
{
    void *record = g_malloc0(fields->size);
    for (const struct field *field = fields->table; field->name; field++)
        field_from_json(field, record, json_object_get(object, field->name));
    return record;
}

static json_t *text_to_json(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string(valid);
}

static json_t *texts_to_json(char *const *texts)
{
    json_t *array = *texts ? json_array() : NULL;
    for (; *texts; texts++)
        json_array_append_new(array, text_to_json(*texts));
    return array;
}

static json_t *list_to_json(const struct fields *item, const GPtrArray *list)
{
    json_t *array = list->len > 0 ? json_array() : NULL;
    for (unsigned i = 0; i < list->len; i++) {
        json_t *object = json_object();
        fields_to_json(item, list->pdata[i], object);
        json_array_append_new(array, object);
    }
    return array;
}

/* NULL for what is empty or zero: most fields are, and every task is stored many times. */
static json_t *field_to_json(const struct field *field, const void *record)
{
    switch (field->type) {
    case FIELD_TEXT:
        return *AT(char *, record, field) ? text_to_json(AT(char *, record, field)) : NULL;
    case FIELD_TEXTS:
        return texts_to_json(AT(char **, record, field));
    case FIELD_REAL:
        return AT(double, record, field) != 0 ? json_real(AT(double, record, field)) : NULL;
    case FIELD_INT:
        return AT(int, record, field) ? json_integer(AT(int, record, field)) : NULL;
    case FIELD_FLAG:
        return AT(bool, record, field) ? json_true() : NULL;
    case FIELD_LIST:
        return list_to_json(field->item, AT(GPtrArray *, record, field));
    case FIELD_OBJECT:
        return json_incref(AT(json_t *, record, field));
    }
    return NULL;
}

void fields_to_json(const struct fields *fields, const void *record, json_t *object)
{
    for (const struct field *field = fields->table; field->name; field++) {
        json_t *value = field_to_json(field, record);
        if (value)
            json_object_set_new(object, field->name, value);
        else
            json_object_del(object, field->name);
    }
}

static void read_text(char **text, const char *value)
{
    g_free(*text);
    *text = g_utf8_make_valid(value, (gssize)strnlen(value, BOINC_MAX_FIELD_BYTES));
}

void fields_read_xml(const struct fields *fields, void *record, const struct xml *element)
{
    for (const struct field *field = fields->table; field->name; field++) {
        if (!field->from_xml || !xml_child(element, field->name))
            continue;
        if (field->type == FIELD_TEXT)
            read_text(&AT(char *, record, field), xml_string(element, field->name, ""));
        else if (field->type == FIELD_FLAG)
            AT(bool, record, field) = xml_flag(element, field->name);
        else if (field->type == FIELD_REAL)
            AT(double, record, field) = fmin(fmax(xml_real(element, field->name, 0), 0), 1e30);
        else if (field->type == FIELD_INT)
            AT(int, record, field) = (int)fmin(fmax(xml_real(element, field->name, 0), 0), G_MAXINT);
    }
}

void fields_free(const struct fields *fields, void *record)
{
    for (const struct field *field = fields->table; record && field->name; field++) {
        if (field->type == FIELD_TEXT)
            g_free(AT(char *, record, field));
        else if (field->type == FIELD_TEXTS)
            g_strfreev(AT(char **, record, field));
        else if (field->type == FIELD_LIST)
            g_ptr_array_unref(AT(GPtrArray *, record, field));
        else if (field->type == FIELD_OBJECT)
            json_decref(AT(json_t *, record, field));
    }
    g_free(record);
}
