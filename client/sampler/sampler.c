#include "client/sampler/sampler.h"

#include <math.h>
#include <stdint.h>

#include "client/base/values.h"
#include "client/sampler/drm.h"
#include "client/sampler/nvml.h"
#include "client/sampler/plausible.h"
#include "client/sampler/procs.h"
#include "client/sampler/sysfs.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/json_lines.h"
#include "common/log.h"

#define NVML_RETRY_S 15.0

struct sampler {
    struct nvml *nvml;
    GError *nvml_error;
    double nvml_retry_at;
    struct drm *drm;
};

char **sampler_command(void)
{
    g_autofree char *program = file_beside_program("pulsard");
    return g_strdupv((char *[]){program, SAMPLER_FLAG, NULL});
}

static void read_nvidia(struct sampler *sampler, bool wanted, json_t *cards, json_t *problems)
{
    if (wanted && !sampler->nvml && clock_now() >= sampler->nvml_retry_at) {
        g_clear_error(&sampler->nvml_error);
        sampler->nvml = nvml_open(&sampler->nvml_error);
        sampler->nvml_retry_at = clock_now() + NVML_RETRY_S;
    }
    if (wanted && sampler->nvml)
        nvml_read(sampler->nvml, cards);
    else
        json_array_append_new(problems,
                              json_pack("{ss so}", "source", "nvml", "reason",
                                        values_text(sampler->nvml_error ? sampler->nvml_error->message
                                                                        : "NVML did not answer in time")));
}

static json_t *take_reading(struct sampler *sampler, const json_t *request)
{
    json_t *cards = json_array(), *problems = json_array();
    json_t *trees = procs_trees(json_object_get(request, "roots"));
    sysfs_read(cards);
    drm_read(sampler->drm, cards, trees);
    read_nvidia(sampler, json_is_true(json_object_get(request, "nvml")), cards, problems);
    for (size_t i = 0; i < json_array_size(cards); i++) {
        json_t *card = json_array_get(cards, i);
        plausible_cross_check(json_object_get(card, "sensors"));
        g_autofree char *numbered = g_strdup_printf("card%zu", i);
        const char *id = values_get_text(card, "uuid", values_get_text(card, "pci", numbered));
        json_object_set_new(card, "id", json_string(id));
    }
    return json_pack("{so so so}", "cards", cards, "trees", trees, "problems", problems);
}

int sampler_main(void)
{
    struct json_lines *lines = json_lines_open(JSON_LINES_ALL_DIGITS, SIZE_MAX);
    if (!lines) {
        log_error(SAMPLER_FLAG " is for the daemon's own use");
        return EXIT_FAILURE;
    }
    struct sampler sampler = {.drm = drm_create()};
    for (json_t *request; (request = json_lines_receive(lines, -1, INFINITY, NULL));) {
        json_lines_send(lines, take_reading(&sampler, request));
        json_decref(request);
    }
    json_lines_free(lines);
    drm_destroy(sampler.drm);
    g_clear_error(&sampler.nvml_error);
    g_free(sampler.nvml);
    return EXIT_SUCCESS;
}
