#include "workunits/input/heading.h"

#include <string.h>

#define LINE_LIMIT 1000 /* bytes that are looked at */
#define GAPS " \t\f\v,;\""
#define BRACKETS "\\([^)]*\\)|\\[[^]]*\\]"
#define OTHER_UNITS "[^a-z](h|hrs?|hours?|minutes?|d|days?|ms|deg|degrees?|[km]hz)([^a-z]|$)|[([]min"
#define FIGURE "(^|[^\\w.^/-])[0-9]"
#define PHRASE "\\S{2}\\s+\\S{2,}\\s+\\S{2}"
#define MATCHING (G_REGEX_CASELESS | G_REGEX_RAW)

static char *copy_until(const char *line, const char *ends)
{
    return g_strndup(line, MIN(strcspn(line, ends), LINE_LIMIT));
}

bool heading_is_wordy(const char *line)
{
    g_autofree char *text = copy_until(line, "\r\n#%");
    g_auto(GStrv) words = g_strsplit_set(text, GAPS, -1);
    unsigned count = 0, numbers = 0, mistyped = 0;
    for (char **word = words; *word; word++) {
        if (!**word)
            continue;
        char *end;
        g_ascii_strtod(*word, &end);
        if (count++ > 0)
            numbers += !*end;
        else if (g_regex_match_simple("^[^a-z]*[0-9]", *word, MATCHING, 0))
            return false;
        else
            mistyped = strpbrk(*word, "0123456789") != NULL;
    }
    return numbers == 0 || 2 * (numbers + mistyped) < count;
}

/* Names may have spaces where something else separates them. A unit in brackets stays with its name. */
static GStrv split_names(const char *line)
{
    g_autofree char *text = g_strstrip(g_strdelimit(copy_until(line, "\r\n"), "\"", ' '));
    const char *gap = strpbrk(text, ",;")  ? "\\s*[,;]\\s*"
                      : strchr(text, '\t') ? " *\t\\s*"
                                           : "\\s++(?![(\\[])";
    return g_regex_split_simple(gap, text, MATCHING, 0);
}

static unsigned count_cells(const char *row)
{
    g_autofree char *text = copy_until(row, "\r\n#%");
    bool marked = strpbrk(text, ",;") != NULL;
    g_auto(GStrv) cells = g_strsplit_set(text, marked ? ",;" : GAPS, -1);
    unsigned count = 0;
    for (char **cell = cells; *cell; cell++)
        count += marked || **cell;
    return count;
}

static char *without_brackets(const char *name)
{
    g_auto(GStrv) outside = g_regex_split_simple(BRACKETS, name, MATCHING, 0);
    return g_strstrip(g_strjoinv("", outside));
}

/* Later columns are tried first, since "upper frequency" and "orbital period's phase" name those. */
static unsigned column_named(const char *bare, const struct table_format *format)
{
    for (unsigned column = TABLE_COLUMN_LIMIT; column-- > 0;)
        if (g_regex_match_simple(format->names[column].pattern, bare, MATCHING, 0))
            return column;
    return HEADING_ABSENT;
}

struct naming {
    unsigned count, known;
    unsigned places[TABLE_COLUMN_LIMIT];
    bool repeats, descends;
    bool has_figure, has_phrase; /* as prose has */
    const char *other_unit;      /* the name that has one */
};

static struct naming match_names(char **names, const struct table_format *format)
{
    struct naming naming = {.count = g_strv_length(names)};
    for (unsigned column = 0; column < TABLE_COLUMN_LIMIT; column++)
        naming.places[column] = HEADING_ABSENT;
    for (unsigned place = 0, last = 0; place < naming.count; place++) {
        g_autofree char *bare = without_brackets(names[place]);
        unsigned column = column_named(bare, format);
        if (column == HEADING_ABSENT)
            continue;
        naming.has_figure |= g_regex_match_simple(FIGURE, bare, MATCHING, 0);
        naming.has_phrase |= g_regex_match_simple(PHRASE, bare, MATCHING, 0);
        naming.known++;
        if (naming.places[column] != HEADING_ABSENT) {
            naming.repeats = true;
            continue;
        }
        naming.places[column] = place;
        naming.descends |= column < last;
        last = column;
        if (column < format->columns && g_regex_match_simple(OTHER_UNITS, names[place], MATCHING, 0))
            naming.other_unit = names[place];
    }
    return naming;
}

static bool is_taken(const struct naming *naming, unsigned place)
{
    for (unsigned column = 0; column < TABLE_COLUMN_LIMIT; column++)
        if (naming->places[column] == place)
            return true;
    return false;
}

/* A column whose name is not known stays in its usual place, unless one before it has moved. */
static struct heading_order place_columns(const struct naming *naming)
{
    struct heading_order order = {0};
    for (unsigned column = 0; column < TABLE_COLUMN_LIMIT; column++) {
        unsigned place = naming->places[column];
        if (place == HEADING_ABSENT && !order.moved && !is_taken(naming, column))
            place = column;
        order.places[column] = place;
        order.moved |= place != column;
        if (place != HEADING_ABSENT)
            order.count = column + 1;
    }
    return order;
}

bool heading_find_order(struct heading_order *order, const char *line, const char *row,
                        const struct table_format *format, GError **error)
{
    *order = (struct heading_order){0};
    size_t marks = strspn(line, "#%");
    g_auto(GStrv) names = split_names(line + marks);
    struct naming naming = match_names(names, format);
    /* Prose must change nothing, so a comment needs more names that are known than a header does. */
    if (marks && naming.has_figure && naming.has_phrase)
        return true;
    bool mostly_known = naming.known >= format->columns && 2 * naming.known > naming.count;
    bool lines_up = naming.count == count_cells(row) || naming.known == naming.count;
    if (!mostly_known && (marks || !lines_up || naming.count < format->columns))
        return true;
    if (naming.other_unit)
        return error_set(error, format->bad_row, "a column is named \"%.40s\", but the units must be %s",
                         naming.other_unit, format->units);
    if (lines_up || naming.descends)
        *order = place_columns(&naming);
    if (order->moved && marks && naming.has_phrase)
        return error_set(error, format->bad_row,
                         "this comment may give the columns another order; reword it, or if it is a header, "
                         "remove its %c",
                         *line);
    order->named = mostly_known;
    bool clear = lines_up && !naming.repeats;
    for (unsigned column = 0; column < format->columns; column++)
        clear &= order->places[column] != HEADING_ABSENT;
    return !order->moved || clear ||
           error_set(error, format->bad_row,
                     "these names leave it unclear which column is which; a row needs %s, in that order, and "
                     "a title can start with #",
                     format->description);
}
