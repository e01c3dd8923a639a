#include "client/sampler/drm.h"

#include <math.h>

#include "client/base/values.h"
#include "client/sampler/fdinfo.h"
#include "client/sampler/plausible.h"
#include "client/sampler/procs.h"
#include "common/clock.h"

/* Looking at every descriptor of every process is dear. In between, only known users and trees are read. */
#define FULL_SCAN_S 5.0

struct client {
    pid_t pid;
    double busy[FDINFO_CLASSES]; /* the greatest seen, since a counter may step back for a while */
    double first_cycles, first_at;
    double read_at;
};

struct drm {
    GHashTable *clients; /* card and client id -> struct client */
    double read_at, scanned_at;
};

/* One reading. */
struct scan {
    struct drm *drm;
    json_t *cards;
    double now;
};

struct drm *drm_create(void)
{
    struct drm *drm = g_new0(struct drm, 1);
    drm->clients = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    return drm;
}

void drm_destroy(struct drm *drm)
{
    g_hash_table_unref(drm->clients);
    g_free(drm);
}

/* xe counts in cycles of a clock whose rate takes two readings to learn. NAN until then. */
static double seconds_per_count(struct client *client, const struct fdinfo *info)
{
    if (info->total_cycles == 0)
        return 1;
    double now = clock_now();
    if (client->first_at > 0 && info->total_cycles > client->first_cycles)
        return (now - client->first_at) / (info->total_cycles - client->first_cycles);
    client->first_at = now;
    client->first_cycles = info->total_cycles;
    return NAN;
}

static void take_client(const struct scan *scan, pid_t pid, const struct fdinfo *info)
{
    json_t *card = values_find(scan->cards, "pci", info->pci);
    g_autofree char *key = g_strjoin("/", info->pci, info->client, NULL);
    struct client *client = g_hash_table_lookup(scan->drm->clients, key);
    if (!card || (client && client->read_at == scan->now))
        return; /* duplicated and inherited descriptors are one client */
    bool known = client != NULL;
    if (!known)
        g_hash_table_insert(scan->drm->clients, g_strdup(key), client = g_new0(struct client, 1));
    double scale = seconds_per_count(client, info), before = 0, total = 0, longest = 0;
    for (int class = 0; class < FDINFO_CLASSES; class ++) {
        before += client->busy[class];
        client->busy[class] = MAX(client->busy[class], info->busy[class]);
        total += client->busy[class];
        longest = MAX(longest, client->busy[class]);
    }
    client->pid = pid;
    client->read_at = scan->now;
    json_t *user = procs_describe(pid);
    plausible_set(user, "memory_bytes", info->memory_bytes);
    json_object_update_new(user, json_pack("{so so so so}", "client", values_text(key), "total_s",
                                           values_real(total * scale), "overlap_s",
                                           values_real((total - longest) * scale), "busy_s",
                                           values_real(known ? (total - before) * scale : NAN)));
    json_array_append_new(json_object_get(card, "users"), user);
}

/* False if its descriptors are closed to us. */
static bool scan_process(const struct scan *scan, pid_t pid)
{
    g_autofree char *path = procs_path("/proc/%d/fd", pid);
    g_autoptr(GError) error = NULL;
    g_autoptr(GDir) folder = g_dir_open(path, 0, &error);
    for (const char *name; folder && (name = g_dir_read_name(folder));) {
        g_autofree char *link = g_build_filename(path, name, NULL), *target = g_file_read_link(link, NULL);
        if (!target || !g_str_has_prefix(target, "/dev/dri/"))
            continue;
        g_autofree char *file = procs_path("/proc/%d/fdinfo/%s", pid, name), *text = NULL;
        struct fdinfo info;
        if (g_file_get_contents(file, &text, NULL, NULL) && fdinfo_parse(text, &info))
            take_client(scan, pid, &info);
    }
    return !g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_ACCES);
}

static void scan_tree(const struct scan *scan, json_t *tree)
{
    const json_t *pids = json_object_get(tree, "pids");
    for (size_t i = 0; i < json_array_size(pids); i++) {
        pid_t pid = (pid_t)json_integer_value(json_array_get(pids, i));
        if (!scan_process(scan, pid))
            json_object_set_new(tree, "denied", json_true());
        g_autofree char *queues = procs_path("/sys/class/kfd/kfd/proc/%d/queues", pid);
        g_autoptr(GDir) folder = g_dir_open(queues, 0, NULL);
        if (folder && g_dir_read_name(folder))
            json_object_set_new(tree, "rocm", json_true());
    }
}

static GArray *known_users(const struct drm *drm)
{
    GArray *pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    GHashTableIter walk;
    g_hash_table_iter_init(&walk, drm->clients);
    for (void *client; g_hash_table_iter_next(&walk, NULL, &client);)
        g_array_append_val(pids, ((struct client *)client)->pid);
    return pids;
}

static gboolean has_gone(void *key G_GNUC_UNUSED, void *client, void *scan)
{
    return ((struct client *)client)->read_at != ((struct scan *)scan)->now;
}

void drm_read(struct drm *drm, json_t *cards, json_t *trees)
{
    if (!json_array_size(cards))
        return;
    struct scan scan = {drm, cards, clock_now()};
    for (void *at = json_object_iter(trees); at; at = json_object_iter_next(trees, at))
        scan_tree(&scan, json_object_iter_value(at));
    bool full = drm->scanned_at == 0 || scan.now - drm->scanned_at >= FULL_SCAN_S;
    if (full)
        drm->scanned_at = scan.now;
    g_autoptr(GArray) pids = full ? procs_list() : known_users(drm);
    for (unsigned i = 0; i < pids->len; i++)
        scan_process(&scan, g_array_index(pids, pid_t, i));
    g_hash_table_foreach_remove(drm->clients, has_gone, &scan);
    for (size_t i = 0; i < json_array_size(cards); i++)
        json_object_set_new(json_array_get(cards, i), "span_s",
                            json_real(drm->read_at > 0 ? scan.now - drm->read_at : 0));
    drm->read_at = scan.now;
}
