/* pulsard import: takes over a stock client's accounts, preferences, GPU exclusions and volunteer's files. */
#include <string.h>
#include <sys/stat.h>

#include "client/base/state_dir.h"
#include "client/base/values.h"
#include "client/boinc/url.h"
#include "client/commands/call.h"
#include "client/commands/import/habits.h"
#include "client/commands/import/stock.h"
#include "client/commands/output.h"
#include "client/runners/slot/init_data.h"
#include "client/sources/boinc/boinc.h"
#include "common/error.h"
#include "common/file.h"
#include "common/log.h"

struct import {
    const struct invocation *invocation;
    const struct stock *stock;
    GPtrArray *gpus; /* of struct device; only asked for if there are exclusions */
    bool managed;    /* the stock client's account manager is, or will be, ours */
};

/* Whether two URLs name one project, by http or https. */
static bool same_project(const char *a, const char *b)
{
    g_autofree char *first = url_folder_name(a), *second = url_folder_name(b);
    return g_str_equal(first, second);
}

static bool names_card(const struct stock_exclusion *exclusion, const struct device *device)
{
    return (exclusion->resource == BOINC_CPU || exclusion->resource == boinc_device_resource(device)) &&
           (exclusion->number < 0 || exclusion->number == init_data_device_number(device));
}

static bool find_gpus(struct import *import, GError **error)
{
    json_auto_t *reply = call_api(import->invocation, "GET", "/api/devices", NULL, error);
    json_t *listings = json_object_get(reply, "devices");
    for (size_t i = 0; i < json_array_size(listings); i++) {
        json_t *listing = json_array_get(listings, i);
        if (json_is_true(json_object_get(listing, "is_cpu")))
            continue;
        struct device *device = device_create(values_get_text(listing, "id", ""));
        device_update(device, listing);
        g_ptr_array_add(import->gpus, device);
    }
    for (unsigned i = 0; reply && i < import->stock->exclusions->len; i++) {
        const struct stock_exclusion *exclusion = import->stock->exclusions->pdata[i];
        bool found = false;
        for (unsigned j = 0; j < import->gpus->len; j++)
            found |= names_card(exclusion, import->gpus->pdata[j]);
        if (!found)
            log_warning("cc_config.xml: an exclusion for %s names no card that is here, and is left out",
                        exclusion->url ? exclusion->url : "all projects");
    }
    return reply != NULL;
}

static bool is_excluded(const struct stock *stock, const char *url, const char *app,
                        const struct device *device)
{
    for (unsigned i = 0; i < stock->exclusions->len; i++) {
        const struct stock_exclusion *exclusion = stock->exclusions->pdata[i];
        if ((!exclusion->url || same_project(exclusion->url, url)) &&
            (!exclusion->app || g_strcmp0(exclusion->app, app) == 0) && names_card(exclusion, device))
            return true;
    }
    return false;
}

/* The stock client lists the cards that may not be used, by numbers that change; we list those that may. */
static bool set_cards(const struct import *import, const char *url, const char *app, GError **error)
{
    g_autoptr(GString) allowed = g_string_new(NULL);
    bool all = true;
    for (unsigned i = 0; i < import->gpus->len; i++) {
        const struct device *device = import->gpus->pdata[i];
        if (is_excluded(import->stock, url, app, device))
            all = false;
        else
            g_string_append_printf(allowed, "%s%s", allowed->len ? "," : "", device->id);
    }
    if (all)
        return true;
    const char *value = allowed->len ? allowed->str : "none";
    json_t *body = json_pack("{ss ss ss ss*}", "key", "use_gpus", "value", value, "project", url, "app", app);
    json_auto_t *reply = call_api(import->invocation, "POST", "/api/set", body, error);
    if (reply)
        output_line("  use_gpus%s%s: %s", app ? " for " : "", app ? app : "", value);
    return reply != NULL;
}

static bool take_exclusions(const struct import *import, const char *url, GError **error)
{
    g_autoptr(GHashTable) apps = g_hash_table_new(g_str_hash, g_str_equal);
    if (!set_cards(import, url, NULL, error))
        return false;
    for (unsigned i = 0; i < import->stock->exclusions->len; i++) {
        const struct stock_exclusion *exclusion = import->stock->exclusions->pdata[i];
        if (exclusion->app && same_project(exclusion->url, url) && g_hash_table_add(apps, exclusion->app) &&
            !set_cards(import, url, exclusion->app, error))
            return false;
    }
    return true;
}

static bool copy(const char *from, const char *to, GError **error)
{
    struct stat status;
    if (stat(from, &status) != 0)
        return error_system(error, "cannot read %s", from);
    if (!S_ISREG(status.st_mode))
        return error_set(error, ERROR_FORMAT, "%s: not a plain file", from);
    g_autoptr(GMappedFile) file = g_mapped_file_new(from, FALSE, error);
    return file && file_create(to, g_mapped_file_get_contents(file), g_mapped_file_get_length(file),
                               status.st_mode & 0111 ? 0755 : 0644, error);
}

static bool take_files(const struct import *import, const struct stock_account *account, GError **error)
{
    g_autofree char *name = url_folder_name(account->url);
    g_autofree char *dir = g_build_filename(import->invocation->state_dir, "projects", name, NULL);
    if (account->files->len && !file_make_folder(dir, 0755))
        return error_system(error, "cannot make %s", dir);
    for (unsigned i = 0; i < account->files->len; i++) {
        const char *file = account->files->pdata[i];
        g_autofree char *from = g_build_filename(account->dir, file, NULL);
        g_autofree char *to = g_build_filename(dir, file, NULL);
        bool present = !file_check_absent(to, NULL);
        if (!present && !copy(from, to, error))
            return false;
        output_line("  %s %s", present ? "kept our own" : "copied", file);
    }
    return true;
}

static bool is_attached(const json_t *status, const char *url)
{
    const json_t *projects = json_object_get(status, "projects");
    for (size_t i = 0; i < json_array_size(projects); i++) {
        const char *known = values_get_text(json_array_get(projects, i), "url", "");
        if (strstr(known, "://") && same_project(known, url))
            return true;
    }
    return false;
}

/* Attaching comes last, so that a running daemon asks for no work before it knows the rest. */
static bool take_account(const struct import *import, const struct stock_account *account, GError **error)
{
    output_line("%s", account->url);
    if (!take_files(import, account, error) || !take_exclusions(import, account->url, error))
        return false;
    json_auto_t *body = standing_project(import->stock->standing, account->url);
    json_object_update_new(body,
                           json_pack("{ss ss s[]}", "url", account->url, "key", account->key, "builtin"));
    if (!import->managed)
        json_object_del(body, "managed");
    json_auto_t *reply = call_api(import->invocation, "POST", "/api/attach", json_incref(body), error);
    if (!reply)
        return false;
    output_line("  attached%s",
                json_is_true(json_object_get(body, "managed")) ? ", under the account manager" : "");
    if (json_is_true(json_object_get(body, "suspended")))
        output_line("  suspended, as it was there; 'pulsard project %s resume' ends that", account->url);
    if (json_is_true(json_object_get(body, "no_new_work")))
        output_line("  no new work, as it was there; 'pulsard project %s allow-work' ends that",
                    account->url);
    return true;
}

/* It comes after the projects, or a running daemon's first sync would attach those without their files. */
static bool take_manager(const struct import *import, json_t *theirs, const char *ours, GError **error)
{
    const char *url = values_get_text(theirs, "url", "");
    if (ours) {
        output_line("The account manager %s is not taken over, since this host has joined %s already.", url,
                    ours);
        return true;
    }
    json_auto_t *reply = call_api(import->invocation, "POST", "/api/manager", json_incref(theirs), error);
    if (reply)
        output_line("Joined the account manager %s", url);
    return reply != NULL;
}

static void print_leftovers(const struct stock *stock)
{
    g_auto(GStrv) leftovers = standing_leftovers(stock->standing);
    output_line("Left behind with the stock client:");
    for (char **line = leftovers; *line; line++)
        output_line("  %s", *line);
}

static bool run_import(const struct invocation *invocation, GError **error)
{
    g_autoptr(Stock) stock = stock_read(invocation->operands[0], error);
    g_autoptr(Habits) habits =
        stock ? habits_read(invocation->operands[0], stock->state, stock->options, error) : NULL;
    if (!habits || !state_dir_prepare(invocation->state_dir, error))
        return false;
    g_autoptr(GPtrArray) gpus = g_ptr_array_new_with_free_func((GDestroyNotify)device_destroy);
    struct import import = {invocation, stock, gpus};
    json_auto_t *status = call_api(invocation, "GET", "/api/status", NULL, error);
    if (!status || (stock->exclusions->len && !find_gpus(&import, error)) ||
        !habits_take(habits, invocation, json_is_true(json_object_get(status, "running")), error))
        return false;
    json_auto_t *manager = standing_manager(stock->standing);
    const char *joined = values_get_text(json_object_get(status, "manager"), "url", NULL);
    import.managed = manager && (!joined || url_same_site(joined, values_get_text(manager, "url", "")));
    for (unsigned i = 0; i < stock->accounts->len; i++) {
        const struct stock_account *account = stock->accounts->pdata[i];
        if (is_attached(status, account->url))
            output_line("%s is attached already, and is left as it is", account->url);
        else if (!take_account(&import, account, error))
            return false;
    }
    if (manager && !take_manager(&import, manager, joined, error))
        return false;
    print_leftovers(stock);
    if (stock->uses_gpus)
        output_line("The stock client still uses the GPUs. To hand them over, put <no_gpus>1</no_gpus> among "
                    "the <options> of its cc_config.xml and restart it.");
    return true;
}

const struct command import_command = {
    "import",   "DIR",     "Take accounts, preferences and app_*.xml from a stock client's data folder",
    .least = 1, .most = 1, .run = run_import};
