#include "client/base/values.h"

#include <math.h>

json_t *values_text(const char *text)
{
    if (!text)
        return json_null();
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string(valid);
}

json_t *values_real(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

json_t *values_from_strv(char *const *strings)
{
    json_t *array = json_array();
    for (; strings && *strings; strings++)
        json_array_append_new(array, values_text(*strings));
    return array;
}

char **values_to_strv(const json_t *array)
{
    char **strings = g_new0(char *, json_array_size(array) + 1);
    for (size_t i = 0, count = 0; i < json_array_size(array); i++)
        if (json_is_string(json_array_get(array, i)))
            strings[count++] = g_strdup(json_string_value(json_array_get(array, i)));
    return strings;
}

const char *values_get_text(const json_t *object, const char *key, const char *fallback)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : fallback;
}

double values_get_real(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

int values_get_int(const json_t *object, const char *key)
{
    return (int)fmin(fmax(values_get_real(object, key), G_MININT), G_MAXINT);
}

double values_get_reading(const json_t *object, const char *key)
{
    return json_is_number(json_object_get(object, key)) ? values_get_real(object, key) : NAN;
}

json_t *values_find(const json_t *array, const char *key, const char *text)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (g_strcmp0(values_get_text(json_array_get(array, i), key, NULL), text) == 0)
            return json_array_get(array, i);
    return NULL;
}

bool values_has_integer(const json_t *array, json_int_t number)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (json_integer_value(json_array_get(array, i)) == number)
            return true;
    return false;
}

void values_replace(char **field, const char *text)
{
    char *copy = g_strdup(text);
    g_free(*field);
    *field = copy;
}

static int compare_texts(const void *a, const void *b)
{
    return g_strcmp0(*(char *const *)a, *(char *const *)b);
}

char *values_join_sorted(GPtrArray *strings, const char *separator)
{
    g_ptr_array_sort(strings, compare_texts);
    g_ptr_array_add(strings, NULL);
    return g_strjoinv(separator, (char **)strings->pdata);
}
