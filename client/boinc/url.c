#include "client/boinc/url.h"

#include <string.h>

#include "client/boinc/bounds.h"
#include "client/http/http.h"
#include "common/error.h"

char *url_canonical(const char *text, GError **error)
{
    g_autofree char *given = g_strstrip(g_strdup(text));
    const char *rest = strstr(given, "://");
    g_autofree char *scheme = rest ? g_ascii_strdown(given, rest - given) : g_strdup("http");
    rest = rest ? rest + strlen("://") : given;
    bool plain = g_ascii_isalnum(*rest) || *rest == '[';
    g_autoptr(GString) url = g_string_new(scheme);
    g_string_append(url, "://");
    for (const char *at = rest; *at; at++) {
        plain = plain && g_ascii_isgraph(*at) && !strchr("?#@<>\"\\", *at);
        if (*at != '/' || url->str[url->len - 1] != '/')
            g_string_append_c(url, *at);
    }
    if (url->str[url->len - 1] != '/')
        g_string_append_c(url, '/');
    bool web = strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0;
    if (web && plain && url->len <= BOINC_MAX_NAME_BYTES && g_uri_is_valid(url->str, G_URI_FLAGS_NONE, NULL))
        return g_strdup(url->str);
    error_set(error, ERROR_VALUE, "%.100s: not a project's URL, such as https://example.org/project/", text);
    return NULL;
}

char *url_folder_name(const char *canonical)
{
    const char *rest = strstr(canonical, "://") + strlen("://");
    char *name = g_strndup(rest, strlen(rest) - 1);
    return g_strcanon(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-", '_');
}

bool url_same_site(const char *a, const char *b)
{
    return g_ascii_strcasecmp(strstr(a, "://"), strstr(b, "://")) == 0;
}

bool url_is_as_secure(const char *url, const char *before)
{
    return g_str_has_prefix(url, "https:") || !g_str_has_prefix(before, "https:");
}

static void collect(GPtrArray *urls, const char *page, const char *pattern)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW | G_REGEX_CASELESS, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(regex, page, 0, &match); g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_autofree char *url = g_match_info_fetch(match, 1);
        bool usable = strlen(url) <= HTTP_MAX_URL && g_str_is_ascii(url);
        if (usable && urls->len < BOINC_MAX_URLS &&
            !g_ptr_array_find_with_equal_func(urls, url, g_str_equal, NULL))
            g_ptr_array_add(urls, g_steal_pointer(&url));
    }
}

char **url_schedulers(const char *page)
{
    GPtrArray *urls = g_ptr_array_new();
    collect(urls, page, "<scheduler>\\s*+(https?://[^<\\s]++)\\s*+</scheduler>");
    collect(urls, page,
            "<link\\s(?=[^<>]{0,500}rel=.boinc_scheduler)[^<>]{0,500}?href=.\\s*+(https?://[^<>\"'\\s]++)");
    g_ptr_array_add(urls, NULL);
    return (char **)g_ptr_array_free(urls, false);
}
