/* BOINC's modes. All of pulsard's work is GPU work, so the run mode and the GPU mode are one: the order for
 * all cards that `pause` and `resume` give. */
#include <math.h>

#include "client/base/values.h"
#include "client/gui_rpc/call.h"
#include "client/sources/boinc/network.h"
#include "common/clock.h"

enum { MODE_ALWAYS = 1, MODE_AUTO, MODE_NEVER };
enum {
    ON_BATTERY = 1,
    USER_ACTIVE = 2,
    USER_REQUEST = 4,
    TIME_OF_DAY = 8,
    OTHER_PROGRAM = 512,
    QUOTA = 2048
};

static void write_mode(GString *out, const char *prefix, int mode, double delay_s, int reason)
{
    static const char *const suffixes[] = {"_mode", "_mode_perm", "_suspend_reason"};
    const int values[] = {mode, delay_s > 0 ? MODE_AUTO : mode, reason};
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++) {
        g_autofree char *name = g_strconcat(prefix, suffixes[i], NULL);
        xml_put_integer(out, name, values[i]);
    }
    g_autofree char *name = g_strconcat(prefix, "_mode_delay", NULL);
    xml_put_real(out, name, delay_s);
}

/* 0 unless every card that could work is held for one cause that BOINC knows. */
static int suspend_reason(const json_t *devices)
{
    static const struct {
        const char *holder;
        int reason;
    } causes[] = {{"paused", USER_REQUEST}, {"user", USER_ACTIVE},      {"battery", ON_BATTERY},
                  {"hours", TIME_OF_DAY},   {"program", OTHER_PROGRAM}, {"neighbour", OTHER_PROGRAM}};
    for (size_t i = 0; i < G_N_ELEMENTS(causes); i++) {
        size_t able = 0, held = 0;
        for (size_t j = 0; j < json_array_size(devices); j++) {
            const json_t *device = json_array_get(devices, j);
            if (values_get_text(device, "backend", NULL)) {
                able++;
                held += json_object_get(json_object_get(device, "holds"), causes[i].holder) != NULL;
            }
        }
        if (held > 0 && held == able)
            return causes[i].reason;
    }
    return 0;
}

static void write_network_mode(GString *out, const struct services *services)
{
    static const int reasons[] = {[NETWORK_ORDERED_OFF] = USER_REQUEST,
                                  [NETWORK_OUTSIDE_HOURS] = TIME_OF_DAY,
                                  [NETWORK_LIMIT_REACHED] = QUOTA};
    enum network_cause cause = network_cause(services);
    double left_s = cause == NETWORK_ORDERED_OFF ? network_off_s(services) : network_forced_s(services);
    int mode = cause == NETWORK_ORDERED_OFF ? MODE_NEVER : left_s > 0 ? MODE_ALWAYS : MODE_AUTO;
    write_mode(out, "network", mode, isfinite(left_s) ? left_s : 0, reasons[cause]);
}

void modes_get(struct call *call)
{
    int mode = MODE_AUTO;
    double delay_s = 0;
    const json_t *run_modes = json_object_get(call->status, "orders");
    for (size_t i = 0; i < json_array_size(run_modes); i++) {
        const json_t *order = json_array_get(run_modes, i);
        const char *name = values_get_text(order, "mode", "");
        if (values_get_text(order, "gpu", NULL) || g_str_equal(name, "auto"))
            continue;
        mode = g_str_equal(name, "always") ? MODE_ALWAYS : MODE_NEVER;
        delay_s = fmax(values_get_real(order, "until") - clock_wall(), 0);
    }
    int reason = suspend_reason(json_object_get(call->status, "devices"));

    xml_open(call->out, "cc_status");
    xml_put_integer(call->out, "network_status", 0);
    write_mode(call->out, "task", mode, delay_s, reason);
    write_mode(call->out, "gpu", mode, delay_s, reason);
    write_network_mode(call->out, call->services);
    xml_put_integer(call->out, "max_event_log_lines", 2000);
    xml_close(call->out, "cc_status");
    call_end(call);
}

/* The API's body for the call's duration. NULL, having failed the call, if it names no mode. */
static json_t *read_order(struct call *call, int *mode)
{
    const struct xml *arguments = call->arguments;
    *mode = xml_flag(arguments, "never")    ? MODE_NEVER
            : xml_flag(arguments, "always") ? MODE_ALWAYS
                                            : MODE_AUTO;
    if (*mode == MODE_AUTO && !xml_flag(arguments, "auto") && !xml_flag(arguments, "restore")) {
        call_fail(call, "Missing mode");
        return NULL;
    }
    double seconds = xml_real(arguments, "duration", 0);
    return seconds > 0 && *mode != MODE_AUTO ? json_pack("{sf}", "seconds", seconds) : json_object();
}

void modes_set_run(struct call *call)
{
    int mode;
    json_t *body = read_order(call, &mode);
    if (!body)
        return;
    if (mode == MODE_ALWAYS)
        json_object_set_new(body, "force", json_true());
    call_post(call, mode == MODE_NEVER ? "/api/pause" : "/api/resume", body);
}

void modes_set_network(struct call *call)
{
    int mode;
    json_t *body = read_order(call, &mode);
    if (!body)
        return;
    json_object_set_new(body, "on", json_boolean(mode != MODE_NEVER));
    json_object_set_new(body, "force", json_boolean(mode == MODE_ALWAYS));
    call_post(call, "/api/network", body);
}
