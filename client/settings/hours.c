#include "client/settings/hours.h"

#include <string.h>

#include "common/clock.h"
#include "common/error.h"

#define DAY_MINUTES (24 * 60)
#define DAY_NAMES "mon|tue|wed|thu|fri|sat|sun"
#define TIME_OF_DAY "(\\d\\d?)(?::([0-5]\\d))?"

struct span {
    int first_day, days, start, minutes;
};

static int day_of(const GMatchInfo *match, int group, int fallback)
{
    static const char names[] = DAY_NAMES;
    g_autofree char *name = g_match_info_fetch(match, group);
    return name && *name ? (int)(strstr(names, name) - names) / 4 : fallback;
}

static int minute_of(const GMatchInfo *match, int group)
{
    g_autofree char *hour = g_match_info_fetch(match, group), *minute = g_match_info_fetch(match, group + 1);
    return (int)(60 * g_ascii_strtoll(hour, NULL, 10) + (minute ? g_ascii_strtoll(minute, NULL, 10) : 0));
}

static bool read_span(const char *text, struct span *span)
{
    static GRegex *pattern; /* compiling it costs far more than a match */
    if (g_once_init_enter(&pattern))
        g_once_init_leave(&pattern, g_regex_new("^\\s*(?:(" DAY_NAMES ")(?:-(" DAY_NAMES
                                                "))?\\s+)?" TIME_OF_DAY "\\s*-\\s*" TIME_OF_DAY "\\s*$",
                                                G_REGEX_RAW, 0, NULL));
    g_autofree char *lower = g_ascii_strdown(text, -1);
    g_autoptr(GMatchInfo) match = NULL;
    if (!g_regex_match(pattern, lower, 0, &match))
        return false;
    int first = day_of(match, 1, 0), last = day_of(match, 2, day_of(match, 1, 6));
    int start = minute_of(match, 3), end = minute_of(match, 5);
    *span =
        (struct span){first, (last - first + 7) % 7 + 1, start, end - start + (end < start) * DAY_MINUTES};
    return start < DAY_MINUTES && end <= DAY_MINUTES && start != end;
}

bool hours_check(const char *text, GError **error)
{
    if (g_str_equal(text, HOURS_NEVER))
        return true;
    g_auto(GStrv) pieces = g_strsplit(text, ",", -1);
    struct span span;
    for (char **piece = pieces; *piece; piece++)
        if (!read_span(*piece, &span))
            return error_set(error, ERROR_VALUE, "'%s' is not a span such as 22:00-07:00 or sat-sun 0-24",
                             g_strstrip(*piece));
    return true;
}

bool hours_include(const char *text, int day, int minute)
{
    g_auto(GStrv) pieces = g_strsplit(text, ",", -1);
    struct span span;
    for (char **piece = pieces; *piece && read_span(*piece, &span); piece++) {
        int since = (day - span.first_day + 7) % 7 * DAY_MINUTES + minute - span.start;
        since = (since + 7 * DAY_MINUTES) % (7 * DAY_MINUTES);
        if (since / DAY_MINUTES < span.days && since % DAY_MINUTES < span.minutes)
            return true;
    }
    return !*text;
}

bool hours_include_now(const char *text, double ahead_s)
{
    if (!*text) /* GLib looks the time zone up on the disk each time */
        return true;
    g_autoptr(GDateTime) then = g_date_time_new_from_unix_local((gint64)(clock_wall() + ahead_s));
    return !then || hours_include(text, g_date_time_get_day_of_week(then) - 1,
                                  60 * g_date_time_get_hour(then) + g_date_time_get_minute(then));
}
