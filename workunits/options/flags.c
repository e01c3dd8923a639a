#include "workunits/options/flags.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#include "common/error.h"

struct parser {
    const struct flag *table;
    const char *const *next;
    void *target;
    struct flags_report *report;
};

static bool take_number(const struct flag *flag, const char *shown, const char *value, void *field,
                        GError **error)
{
    char *end;
    double number = g_ascii_strtod(value, &end);
    bool whole = flag->type == FLAG_INT;
    if (end == value || *end || !(number >= flag->least && number <= flag->most) ||
        (whole && number != floor(number)))
        return error_set(error, ERROR_VALUE, "%s: \"%.40s\" is not a %snumber from %.10g to %.10g", shown,
                         value, whole ? "whole " : "", flag->least, flag->most);
    if (whole)
        *(int32_t *)field = (int32_t)number;
    else if (flag->type == FLAG_FLOAT)
        *(float *)field = (float)number;
    else
        *(double *)field = number;
    return true;
}

static bool is_allowed(const struct flag *flag, const char *value)
{
    if (!strchr(flag->value, '|'))
        return true;
    g_auto(GStrv) words = g_strsplit(flag->value, "|", -1);
    return g_strv_contains((const char *const *)words, value);
}

/* `value` is what was attached to the flag, or NULL. */
static bool take(struct parser *parser, const struct flag *flag, const char *value, GError **error)
{
    g_autofree char *shown = flag->letter ? g_strdup_printf("-%c (--%s)", flag->letter, flag->name)
                                          : g_strdup_printf("--%s", flag->name);
    void *field = (char *)parser->target + flag->offset;
    parser->report->given |= flag->given;
    if (!flag->value) {
        if (value)
            return error_set(error, ERROR_VALUE, "%s takes no value", shown);
        if (flag->type == FLAG_CUSTOM)
            return flag->take(parser->target, NULL, error);
        *(bool *)field = true;
        return true;
    }

    if (!value && *parser->next)
        value = *parser->next++;
    if (!value || !*value)
        return error_set(error, ERROR_VALUE, "%s needs a value", shown);
    if (!is_allowed(flag, value))
        return error_set(error, ERROR_VALUE, "%s: \"%.40s\" is not one of %s", shown, value, flag->value);
    switch (flag->type) {
    case FLAG_TEXT:
        g_free(*(char **)field);
        *(char **)field = g_strdup(value);
        return true;
    case FLAG_LIST:
        g_ptr_array_add(*(GPtrArray **)field, g_strdup(value));
        return true;
    case FLAG_CUSTOM:
        return flag->take(parser->target, value, error);
    default:
        return take_number(flag, shown, value, field, error);
    }
}

static bool take_long(struct parser *parser, const char *word, GError **error)
{
    size_t length = strcspn(word, "=");
    const char *value = word[length] ? word + length + 1 : NULL;
    g_autofree char *name = g_strdelimit(g_strndup(word, length), "_", '-');
    const struct flag *abbreviated = NULL;
    unsigned matches = 0;
    for (const struct flag *flag = parser->table; flag->name; flag++) {
        if (g_str_equal(flag->name, name))
            return take(parser, flag, value, error);
        if (flag->letter && g_str_has_prefix(flag->name, name)) {
            abbreviated = flag;
            matches++;
        }
    }
    if (matches == 1)
        return take(parser, abbreviated, value, error);
    parser->report->unknown = matches == 0;
    return error_set(error, ERROR_VALUE, "--%.*s: %s flag", (int)MIN(length, 40), word,
                     matches ? "ambiguous" : "unknown");
}

static bool take_letters(struct parser *parser, const char *letters, GError **error)
{
    for (; *letters; letters++) {
        const struct flag *flag = parser->table;
        while (flag->name && flag->letter != *letters)
            flag++;
        if (!flag->name) {
            parser->report->unknown = true;
            return error_set(error, ERROR_VALUE, "-%c: unknown flag",
                             g_ascii_isprint(*letters) ? *letters : '?');
        }
        if (flag->value)
            return take(parser, flag, letters[1] ? letters + 1 : NULL, error);
        if (!take(parser, flag, NULL, error))
            return false;
    }
    return true;
}

static bool take_operand(struct parser *parser, const char *word, GError **error)
{
    const struct flag *end = parser->table;
    while (end->name)
        end++;
    if (end->type != FLAG_LIST)
        return error_set(error, ERROR_VALUE, "\"%.200s\" is neither a flag nor a flag's value", word);
    g_ptr_array_add(*(GPtrArray **)((char *)parser->target + end->offset), g_strdup(word));
    return true;
}

bool flags_parse(const struct flag *table, const char *const *args, void *target, struct flags_report *report,
                 GError **error)
{
    struct parser parser = {table, args, target, report};
    *report = (struct flags_report){0};
    bool flags_ended = false;
    while (*parser.next) {
        const char *word = *parser.next++;
        bool taken = true;
        if (flags_ended || word[0] != '-' || !word[1])
            taken = take_operand(&parser, word, error);
        else if (g_str_equal(word, "--"))
            flags_ended = true;
        else
            taken =
                word[1] == '-' ? take_long(&parser, word + 2, error) : take_letters(&parser, word + 1, error);
        if (!taken)
            return false;
    }
    return true;
}

char *flags_help(const struct flag *table)
{
    GString *text = g_string_new(NULL);
    for (const struct flag *flag = table; flag->name; flag++) {
        if (!flag->help)
            continue;
        char letter[] = {'-', flag->letter, ',', 0};
        g_autofree char *usage = g_strjoin(" ", flag->name, flag->value, NULL);
        g_string_append_printf(text, "  %3s --%-29s %s\n", flag->letter ? letter : "", usage, flag->help);
    }
    return g_string_free(text, FALSE);
}
