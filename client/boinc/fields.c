#include "client/boinc/fields.h"

#include <math.h>
#include <string.h>

#include "client/boinc/bounds.h"

#define AT(type, record, member) (*(type *)((char *)(record) + (member)->offset))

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

static void member_from_json(const struct member *member, void *record, json_t *value)
{
    size_t count = json_array_size(value);
    switch (member->type) {
    case MEMBER_TEXT:
        AT(char *, record, member) = text_from_json(value);
        break;
    case MEMBER_TEXTS:
        AT(char **, record, member) = g_new0(char *, count + 1);
        for (size_t i = 0; i < count; i++)
            AT(char **, record, member)[i] = text_from_json(json_array_get(value, i));
        break;
    case MEMBER_REAL:
        AT(double, record, member) = json_number_value(value);
        break;
    case MEMBER_INT:
        AT(int, record, member) = (int)json_integer_value(value);
        break;
    case MEMBER_FLAG:
        AT(bool, record, member) = json_is_true(value);
        break;
    case MEMBER_LIST:
        AT(GPtrArray *, record, member) = g_ptr_array_new_with_free_func(member->item->destroy);
        for (size_t i = 0; i < count; i++)
            g_ptr_array_add(AT(GPtrArray *, record, member),
                            fields_from_json(member->item, json_array_get(value, i)));
        break;
    case MEMBER_OBJECT:
        AT(json_t *, record, member) = json_is_object(value) ? json_incref(value) : json_object();
        break;
    }
}

void *fields_from_json(const struct fields *fields, const json_t *object)
{
    void *record = g_malloc0(fields->size);
    for (const struct member *member = fields->members; member->name; member++)
        member_from_json(member, record, json_object_get(object, member->name));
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

/* NULL for what is empty or zero: most members are, and every task is stored many times. */
static json_t *member_to_json(const struct member *member, const void *record)
{
    switch (member->type) {
    case MEMBER_TEXT:
        return *AT(char *, record, member) ? text_to_json(AT(char *, record, member)) : NULL;
    case MEMBER_TEXTS:
        return texts_to_json(AT(char **, record, member));
    case MEMBER_REAL:
        return AT(double, record, member) != 0 ? json_real(AT(double, record, member)) : NULL;
    case MEMBER_INT:
        return AT(int, record, member) ? json_integer(AT(int, record, member)) : NULL;
    case MEMBER_FLAG:
        return AT(bool, record, member) ? json_true() : NULL;
    case MEMBER_LIST:
        return list_to_json(member->item, AT(GPtrArray *, record, member));
    case MEMBER_OBJECT:
        return json_incref(AT(json_t *, record, member));
    }
    return NULL;
}

void fields_to_json(const struct fields *fields, const void *record, json_t *object)
{
    for (const struct member *member = fields->members; member->name; member++) {
        json_t *value = member_to_json(member, record);
        if (value)
            json_object_set_new(object, member->name, value);
        else
            json_object_del(object, member->name);
    }
}

static void read_text(char **text, const char *value)
{
    g_free(*text);
    *text = g_utf8_make_valid(value, (gssize)strnlen(value, BOINC_MAX_FIELD_BYTES));
}

void fields_read_xml(const struct fields *fields, void *record, const struct xml *element)
{
    for (const struct member *member = fields->members; member->name; member++) {
        if (!member->from_xml || !xml_child(element, member->name))
            continue;
        if (member->type == MEMBER_TEXT)
            read_text(&AT(char *, record, member), xml_string(element, member->name, ""));
        else if (member->type == MEMBER_FLAG)
            AT(bool, record, member) = xml_flag(element, member->name);
        else if (member->type == MEMBER_REAL)
            AT(double, record, member) = fmin(fmax(xml_real(element, member->name, 0), 0), 1e30);
        else if (member->type == MEMBER_INT)
            AT(int, record, member) = (int)fmin(fmax(xml_real(element, member->name, 0), 0), G_MAXINT);
    }
}

void fields_free(const struct fields *fields, void *record)
{
    for (const struct member *member = fields->members; record && member->name; member++) {
        if (member->type == MEMBER_TEXT)
            g_free(AT(char *, record, member));
        else if (member->type == MEMBER_TEXTS)
            g_strfreev(AT(char **, record, member));
        else if (member->type == MEMBER_LIST)
            g_ptr_array_unref(AT(GPtrArray *, record, member));
        else if (member->type == MEMBER_OBJECT)
            json_decref(AT(json_t *, record, member));
    }
    g_free(record);
}
