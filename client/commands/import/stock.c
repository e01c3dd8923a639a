#include "client/commands/import/stock.h"

#include <string.h>

#include "client/boinc/app_files.h"
#include "client/boinc/url.h"
#include "common/error.h"

enum { MAX_ACCOUNTS = 256, MAX_EXCLUSIONS = 4096, MAX_NUMBER = 1023 };

static void free_account(void *data)
{
    struct stock_account *account = data;
    g_free(account->url);
    g_free(account->key);
    g_free(account->dir);
    g_ptr_array_unref(account->files);
    g_free(account);
}

static void free_exclusion(void *data)
{
    struct stock_exclusion *exclusion = data;
    g_free(exclusion->url);
    g_free(exclusion->app);
    g_free(exclusion);
}

void stock_free(struct stock *stock)
{
    g_ptr_array_unref(stock->accounts);
    g_ptr_array_unref(stock->exclusions);
    g_clear_pointer(&stock->standing, standing_free);
    xml_free(stock->state);
    xml_free(stock->config);
    g_free(stock);
}

static void add_file(struct stock_account *account, const char *name)
{
    if (!g_ptr_array_find_with_equal_func(account->files, name, g_str_equal, NULL))
        g_ptr_array_add(account->files, g_strdup(name));
}

static bool list_files(struct stock_account *account, GError **error)
{
    GError *fault = NULL;
    g_autoptr(XmlDocument) config = app_files_read_app_config(account->dir, &fault);
    g_autoptr(GPtrArray) versions = fault ? NULL : app_files_read_app_info(account->dir, &fault);
    if (fault) {
        g_propagate_error(error, fault);
        return false;
    }
    for (unsigned i = 0; versions && i < versions->len; i++) {
        const GPtrArray *files = ((struct boinc_version *)versions->pdata[i])->files;
        for (unsigned j = 0; j < files->len; j++)
            add_file(account, ((struct boinc_file *)files->pdata[j])->name);
    }
    if (config)
        add_file(account, APP_FILES_APP_CONFIG);
    if (versions)
        add_file(account, APP_FILES_APP_INFO);
    return true;
}

static bool read_account(struct stock *stock, const char *dir, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(dir, name, NULL);
    if (stock->accounts->len == MAX_ACCOUNTS)
        return error_set(error, ERROR_VALUE, "%s: more than %d accounts", dir, MAX_ACCOUNTS);
    g_autoptr(XmlDocument) root = app_files_read_xml(path, "account", APP_FILES_MAX_BYTES, error);
    if (!root)
        return !*error;
    struct stock_account *account = g_new(struct stock_account, 1);
    *account = (struct stock_account){url_canonical(xml_string(root, "master_url", ""), NULL),
                                      g_strdup(xml_string(root, "authenticator", "")),
                                      .files = g_ptr_array_new_with_free_func(g_free)};
    g_ptr_array_add(stock->accounts, account);
    if (!account->url || !*account->key)
        return error_set(error, ERROR_FORMAT, "%s: it has no valid <%s>", path,
                         account->url ? "authenticator" : "master_url");
    g_autofree char *folder = url_folder_name(account->url);
    account->dir = g_build_filename(dir, "projects", folder, NULL);
    return list_files(account, error);
}

static bool read_number(const char *text, int *number, GError **error)
{
    gint64 value;
    if (!g_ascii_string_to_signed(text, 10, -1, MAX_NUMBER, &value, NULL))
        return error_set(error, ERROR_VALUE, "'%.40s' is not a GPU's number", text);
    *number = (int)value;
    return true;
}

static bool read_exclude_gpu(const struct xml *element, struct stock_exclusion *exclusion, GError **error)
{
    const char *type = xml_string(element, "type", ""), *app = xml_string(element, "app", "");
    exclusion->resource = *type ? boinc_resource_from_name(type) : BOINC_CPU;
    exclusion->app = *app ? g_strdup(app) : NULL;
    exclusion->url = url_canonical(xml_string(element, "url", ""), NULL);
    if (!exclusion->url)
        return error_set(error, ERROR_FORMAT, "an <exclude_gpu> has no valid <url>");
    return read_number(xml_string(element, "device_num", "-1"), &exclusion->number, error);
}

/* BOINC_CPU if the option is not one of them. */
static enum boinc_resource ignored_by(const char *option)
{
    if (g_str_equal(option, "ignore_nvidia_dev") || g_str_equal(option, "ignore_cuda_dev"))
        return BOINC_NVIDIA;
    if (g_str_equal(option, "ignore_ati_dev"))
        return BOINC_AMD;
    return g_str_equal(option, "ignore_intel_dev") ? BOINC_INTEL : BOINC_CPU;
}

static bool read_options(struct stock *stock, GError **error)
{
    stock->uses_gpus = !xml_flag(stock->options, "no_gpus");
    XML_EACH (option, stock->options, NULL) {
        enum boinc_resource ignored = ignored_by(xml_name(option));
        if (ignored == BOINC_CPU && !g_str_equal(xml_name(option), "exclude_gpu"))
            continue;
        if (stock->exclusions->len == MAX_EXCLUSIONS)
            return error_set(error, ERROR_VALUE, "more than %d exclusions", MAX_EXCLUSIONS);
        struct stock_exclusion *exclusion = g_new0(struct stock_exclusion, 1);
        exclusion->resource = ignored;
        g_ptr_array_add(stock->exclusions, exclusion);
        if (ignored == BOINC_CPU ? !read_exclude_gpu(option, exclusion, error)
                                 : !read_number(xml_text(option), &exclusion->number, error))
            return false;
    }
    return true;
}

static bool read_client(struct stock *stock, const char *dir, GError **error)
{
    g_autofree char *state = g_build_filename(dir, "client_state.xml", NULL);
    g_autofree char *config = g_build_filename(dir, "cc_config.xml", NULL);
    stock->state = app_files_read_xml(state, "client_state", XML_MAX_BYTES, error);
    if (*error)
        return false;
    stock->config = app_files_read_xml(config, "cc_config", APP_FILES_MAX_BYTES, error);
    if (*error)
        return false;
    stock->options = xml_child(stock->config, "options");
    if (read_options(stock, error))
        return true;
    g_prefix_error(error, "%s: ", config);
    return false;
}

static int by_url(const void *a, const void *b)
{
    return strcmp((*(struct stock_account *const *)a)->url, (*(struct stock_account *const *)b)->url);
}

struct stock *stock_read(const char *dir, GError **error)
{
    g_autoptr(GDir) folder = g_dir_open(dir, 0, error);
    if (!folder)
        return NULL;
    g_autoptr(Stock) stock = g_new(struct stock, 1);
    *stock = (struct stock){g_ptr_array_new_with_free_func(free_account),
                            g_ptr_array_new_with_free_func(free_exclusion)};
    for (const char *name; (name = g_dir_read_name(folder));)
        if (g_pattern_match_simple("account_*.xml", name) && !read_account(stock, dir, name, error))
            return NULL;
    if (read_client(stock, dir, error))
        stock->standing = standing_read(dir, stock->state, stock->options, error);
    if (!stock->standing)
        return NULL;
    json_auto_t *manager = standing_manager(stock->standing);
    if (stock->accounts->len == 0 && !manager) {
        error_set(error, ERROR_FORMAT, "%s: no account_*.xml is there; is it the stock client's data folder?",
                  dir);
        return NULL;
    }
    g_ptr_array_sort(stock->accounts, by_url);
    return g_steal_pointer(&stock);
}
