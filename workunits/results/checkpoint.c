#include "workunits/results/checkpoint.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#define FIRST_LINE "pulsard checkpoint %08lx\n"
#define FIRST_LINE_SIZE 28
#define DISTRUST "distrusts_screen"

static json_t *encode_hits(const struct hit *hits, uint32_t count)
{
    json_t *rows = json_array();
    for (const struct hit *hit = hits; hit < hits + count; hit++)
        json_array_append_new(rows, json_pack("[iiif]", (int)hit->level, (int)hit->bin,
                                              (int)hit->template_index, (double)hit->sum));
    return rows;
}

GBytes *checkpoint_encode(const struct checkpoint *checkpoint, const json_t *inputs, const char *name)
{
    json_t *hits = encode_hits(checkpoint->hits, checkpoint->hit_count), *times = json_object();
    times_to_json(&checkpoint->times, times);
    g_autofree char *valid_name = g_utf8_make_valid(name, -1);
    int version = checkpoint->wide || checkpoint->removed_count > 0 || checkpoint->distrusts_screen
                      ? CHECKPOINT_VERSION
                      : 1;
    json_auto_t *root =
        json_pack("{si ss so si so so}", "version", version, "name", valid_name, "inputs",
                  json_deep_copy(inputs), "done", (int)checkpoint->done, "times", times, "hits", hits);
    if (version > 1)
        json_object_update_new(root, json_pack("{sb so}", "wide", checkpoint->wide, "removed",
                                               encode_hits(checkpoint->removed, checkpoint->removed_count)));
    if (checkpoint->distrusts_screen)
        json_object_set_new(root, DISTRUST, json_true());
    char *json = json_dumps(root, JSON_COMPACT);
    g_autofree char *body = g_strconcat(json, "\n", NULL);
    free(json);
    char *text = g_strdup_printf(FIRST_LINE "%s", crc32_z(0, (const Bytef *)body, strlen(body)), body);
    return g_bytes_new_take(text, strlen(text));
}

/* The checksum covers the version, so that damage cannot pass for a newer release. */
static json_t *open_envelope(GBytes *bytes)
{
    size_t size;
    const char *text = g_bytes_get_data(bytes, &size);
    if (size <= FIRST_LINE_SIZE)
        return NULL;
    const char *body = text + FIRST_LINE_SIZE;
    size -= FIRST_LINE_SIZE;
    g_autofree char *expected = g_strdup_printf(FIRST_LINE, crc32_z(0, (const Bytef *)body, size));
    return memcmp(text, expected, FIRST_LINE_SIZE) == 0 ? json_loadb(body, size, 0, NULL) : NULL;
}

static bool decode_hits(const json_t *rows, struct hit *hits, uint32_t room, uint32_t *count)
{
    if (json_array_size(rows) > room)
        return false;
    *count = (uint32_t)json_array_size(rows);
    for (uint32_t i = 0; i < *count; i++) {
        int level, bin, template_index;
        double sum;
        if (json_unpack(json_array_get(rows, i), "[iiiF!]", &level, &bin, &template_index, &sum) != 0 ||
            fabs(sum) > G_MAXFLOAT)
            return false;
        hits[i] = (struct hit){(uint32_t)level, (uint32_t)bin, (uint32_t)template_index, (float)sum};
    }
    return true;
}

enum checkpoint_verdict checkpoint_decode(struct checkpoint *checkpoint, GBytes *bytes, const json_t *inputs)
{
    json_auto_t *root = open_envelope(bytes);
    json_int_t version = json_integer_value(json_object_get(root, "version"));
    if (version < 1 || version > CHECKPOINT_VERSION)
        return version < 1 ? CHECKPOINT_DAMAGED : CHECKPOINT_NEWER;
    if (!json_equal(json_object_get(root, "inputs"), inputs))
        return CHECKPOINT_FOREIGN;
    int done;
    json_t *times, *hits;
    if (json_unpack(root, "{si so so}", "done", &done, "times", &times, "hits", &hits) != 0 || done < 0 ||
        !json_is_array(hits) ||
        !decode_hits(hits, checkpoint->hits, G_N_ELEMENTS(checkpoint->hits), &checkpoint->hit_count) ||
        !decode_hits(json_object_get(root, "removed"), checkpoint->removed, FINDINGS_REMOVED_LIMIT,
                     &checkpoint->removed_count))
        return CHECKPOINT_DAMAGED;
    checkpoint->wide = json_is_true(json_object_get(root, "wide"));
    checkpoint->distrusts_screen = json_is_true(json_object_get(root, DISTRUST));
    checkpoint->done = (uint32_t)done;
    checkpoint->times = times_from_json(times);
    return CHECKPOINT_GOOD;
}

bool checkpoint_distrusts_screen(GBytes *bytes)
{
    json_auto_t *root = open_envelope(bytes);
    return json_is_true(json_object_get(root, DISTRUST));
}
