#include "client/commands/selection.h"

#include "client/base/values.h"
#include "client/commands/call.h"
#include "client/commands/output.h"
#include "client/devices/devices.h"
#include "client/settings/value.h"
#include "common/clock.h"
#include "common/error.h"

#define DAY_S 86400

static bool check_states(const GPtrArray *given, const char *states, GError **error)
{
    g_auto(GStrv) known = g_strsplit(states, "|", -1);
    for (unsigned i = 0; given && i < given->len; i++)
        if (!g_strv_contains((const char *const *)known, given->pdata[i]))
            return error_set(error, ERROR_USAGE, "--state: '%s' is none of %s", (char *)given->pdata[i],
                             states);
    return true;
}

/* Records outlast cards, so a name that no card has now may still be an id. */
static bool read_card(struct selection *selection, const struct invocation *invocation, const char *name,
                      GError **error)
{
    json_auto_t *reply = call_api(invocation, "GET", "/api/devices", NULL, error);
    const json_t *devices = json_object_get(reply, "devices");
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        if (devices_is_named(device, name)) {
            name = values_get_text(device, "id", "");
            break;
        }
    }
    g_strlcpy(selection->card, name, sizeof selection->card);
    return reply != NULL;
}

bool selection_read(struct selection *selection, const struct invocation *invocation, const char *states,
                    GError **error)
{
    *selection = (struct selection){command_flag(invocation, "project"), command_flag(invocation, "app"),
                                    command_flag_values(invocation, "state")};
    const char *days = command_flag(invocation, "days"), *card = command_flag(invocation, "gpu");
    if (days) {
        char *end;
        double count = g_ascii_strtod(days, &end);
        if (*end || !(count > 0))
            return error_set(error, ERROR_USAGE, "--days: '%s' is not a number above 0", days);
        selection->ended_after = MAX(clock_wall() - count * DAY_S, 0);
    }
    return check_states(selection->states, states, error) &&
           (!card || read_card(selection, invocation, card, error));
}

bool selection_is_asked(const struct invocation *invocation)
{
    static const struct flag flags[] = {SELECTION_FLAGS, {"days"}};
    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++)
        if (command_flag(invocation, flags[i].name))
            return true;
    return false;
}

static bool matches(const char *wanted, const json_t *record, const char *key)
{
    return !wanted || !*wanted || setting_names(wanted, values_get_text(record, key, NULL));
}

bool selection_holds(const struct selection *selection, const json_t *record)
{
    bool in_state = !selection->states;
    for (unsigned i = 0; !in_state && i < selection->states->len; i++)
        in_state = g_str_equal(selection->states->pdata[i], output_task_state(record));
    return in_state && matches(selection->app, record, "app") &&
           matches(selection->card, record, "device_id") &&
           (matches(selection->project, record, "project") ||
            matches(selection->project, record, "project_url")) &&
           values_get_real(record, "ended") >= selection->ended_after;
}
