/* The effective settings: defaults, BOINC's preferences, the configuration file, `pulsard set` and flags.
 * Each is a line of table.c. */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum setting_type { SETTING_INT, SETTING_REAL, SETTING_BOOL, SETTING_CHOICE, SETTING_TEXT };

/* The sections in which a setting may stand, besides the top of the file. */
enum { SETTING_GLOBAL = 0, SETTING_GPU = 1, SETTING_PROJECT = 2, SETTING_APP = 4 };

struct setting {
    const char *name;
    enum setting_type type;
    unsigned scopes;
    const char *fallback; /* the default, as it would be written */
    const char *help;
    double least, most;                               /* for numbers */
    const char *choices;                              /* "a|b"; for a number, a word that reads as 0 */
    bool (*check)(const char *value, GError **error); /* for text; may be NULL */
};

/* Ends with a NULL name. */
extern const struct setting settings_table[];

/* Whom a value is for. Any member, or the pointer itself, may be NULL. An application's section wins over a
 * project's, that over a card's, and that over the top of the file. A flag wins over all but a later `set`.
 */
struct setting_scope {
    const char *gpu, *gpu_pci; /* a card's id, and its PCI address */
    const char *project;       /* URL */
    const char *app;
};

#define SETTINGS_DEFAULT_ORIGIN "default"

struct settings;

struct settings *settings_create(void);
void settings_destroy(struct settings *settings);

typedef struct settings Settings;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Settings, settings_destroy)

/* A change is tried on a copy, which is swapped in if it is good. */
struct settings *settings_copy(const struct settings *settings);
void settings_swap(struct settings *a, struct settings *b);

/* Replaces all that came from a file. After a mistake, whose message names the file and line, nothing
 * changes. */
bool settings_read(struct settings *settings, const char *path, GError **error);

/* The file that was read, or NULL. */
const char *settings_path(const struct settings *settings);

/* Sets a value that wins over the file. `origin`, such as "--sync", starts the message if it is refused. */
bool settings_override(struct settings *settings, const char *name, const char *value, const char *origin,
                       GError **error);

/* The name must be in the table. Text lasts until the settings next change. */
const char *settings_text(const struct settings *settings, const char *name,
                          const struct setting_scope *scope);
double settings_real(const struct settings *settings, const char *name, const struct setting_scope *scope);
int settings_int(const struct settings *settings, const char *name, const struct setting_scope *scope);
bool settings_bool(const struct settings *settings, const char *name, const struct setting_scope *scope);

/* "default", "FILE:LINE", "set", an override's origin, or whose preferences it is from. */
const char *settings_origin(const struct settings *settings, const char *name,
                            const struct setting_scope *scope);
