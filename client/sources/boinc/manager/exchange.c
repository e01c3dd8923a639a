#include "client/sources/boinc/manager/exchange.h"

#include "client/base/pool.h"
#include "client/boinc/bounds.h"
#include "client/boinc/content.h"
#include "client/devices/devices.h"
#include "client/sources/boinc/manager/roll.h"
#include "client/sources/boinc/project.h"
#include "client/sources/boinc/summary.h"
#include "client/sources/boinc/uptime.h"
#include "client/sources/boinc/web_preferences.h"
#include "client/xml/writer.h"

enum { TIMEOUT_S = 30 }; /* someone may be waiting */

struct exchange {
    struct services *services;
    const struct membership *membership;
    exchange_fn *done; /* NULL once cancelled */
    void *data;
    char *state_dir, *host_cpid;
    struct host host;
    bool awaits_devices;
    struct http *http;
    struct http_call *call;
    struct xml *reply;
    int number;
    char *problem;
};

static void conclude(void *data)
{
    g_autofree struct exchange *exchange = data;
    g_clear_pointer(&exchange->http, http_destroy);
    if (exchange->done)
        exchange->done(exchange->reply, exchange->host_cpid, exchange->number, exchange->problem,
                       exchange->data);
    xml_free(exchange->reply);
    g_free(exchange->problem);
    g_free(exchange->host_cpid);
    g_free(exchange->state_dir);
}

static void answered(const struct http_reply *http, void *data)
{
    struct exchange *exchange = data;
    g_autoptr(GError) error = NULL;
    exchange->call = NULL;
    exchange->number = http->problem ? MEMBERSHIP_HTTP_FAILED : MEMBERSHIP_BAD_XML;
    if (http->problem)
        exchange->problem = g_strdup_printf("no answer: %s", http->problem);
    else
        exchange->reply = xml_parse(http->body->str, http->body->len, "acct_mgr_reply", &error);
    if (error && http->is_page)
        exchange->problem = g_strdup("a web page came, not an account manager's reply; is the URL right?");
    else if (error)
        exchange->problem = g_strdup_printf("its reply is broken XML: %s", error->message);
    /* The client cannot go within its own callback. */
    pool_post(exchange->services->pool, conclude, exchange);
}

static void write_login(GString *out, const struct membership *membership)
{
    if (*membership->authenticator) {
        xml_put(out, "authenticator", membership->authenticator);
    } else {
        xml_put(out, "name", membership->login);
        xml_put(out, "password_hash", membership->password_hash);
    }
}

static void write_request(GString *out, const struct exchange *exchange)
{
    const struct membership *membership = exchange->membership;
    g_string_append(out, "<?xml version=\"1.0\" encoding=\"UTF-8\" ?>\n");
    xml_open(out, "acct_mgr_request");
    write_login(out, membership);
    xml_put(out, "host_cpid", exchange->host_cpid);
    if (*membership->host_cpid)
        xml_put(out, "previous_host_cpid", membership->host_cpid);
    xml_put(out, "domain_name", exchange->host.name);
    g_string_append_printf(out, "<client_version>%d.%d.%d</client_version>\n", BOINC_MAJOR, BOINC_MINOR,
                           BOINC_RELEASE);
    xml_put(out, "run_mode", "auto");
    xml_put(out, "platform_name", BOINC_PLATFORM);
    if (exchange->host.other_platform) {
        xml_open(out, "alt_platform");
        xml_put(out, "name", exchange->host.other_platform);
        xml_close(out, "alt_platform");
    }
    roll_write(out, exchange->services, membership->dynamic);
    web_preferences_write_working(out, exchange->services);
    summary_write_host_as(out, exchange->services, &exchange->host, exchange->host_cpid);
    if (*membership->opaque)
        g_string_append_printf(out, "<opaque>\n%s\n</opaque>\n", membership->opaque);
    uptime_write(out, exchange->services);
    xml_open(out, "net_stats"); /* we measure neither, but Science United fails without them */
    xml_put_real(out, "bwup", 0);
    xml_put_real(out, "bwdown", 0);
    xml_close(out, "net_stats");
    xml_close(out, "acct_mgr_request");
}

static void post(struct exchange *exchange)
{
    struct services *services = exchange->services;
    const struct membership *membership = exchange->membership;
    const char *known = roll_host_cpid(services);
    known = known ? known : membership->host_cpid;
    exchange->host_cpid = *known ? g_strdup(known) : project_make_host_cpid();
    g_autoptr(GString) body = g_string_new(NULL);
    write_request(body, exchange);
    g_autofree char *url = g_strconcat(membership->url, "rpc.php", NULL);
    struct http_request request = {url, boinc_project_route(services, membership->url),
                                   BOINC_MAX_ANSWER_BYTES, body};
    request.route.timeout_s = MIN(request.route.timeout_s, TIMEOUT_S);
    exchange->http = http_create(services->base, services->pool);
    exchange->call = http_start(exchange->http, &request, answered, exchange);
}

static void on_devices(void *data)
{
    struct exchange *exchange = data;
    if (!devices_known(exchange->services->devices))
        return;
    devices_unobserve(exchange->services->devices, on_devices, exchange);
    exchange->awaits_devices = false;
    post(exchange);
}

static void measure(void *data)
{
    struct exchange *exchange = data;
    host_describe(&exchange->host);
    content_disk_space(exchange->state_dir, &exchange->host.disk_total, &exchange->host.disk_free);
}

/* A manager chooses projects by the cards, so it must not hear from us before they are known. */
static void measured(void *data)
{
    struct exchange *exchange = data;
    if (!exchange->done) {
        conclude(exchange);
    } else if (devices_known(exchange->services->devices)) {
        post(exchange);
    } else {
        exchange->awaits_devices = true;
        devices_observe(exchange->services->devices, on_devices, exchange);
        if (exchange->services->offline)
            devices_probe(exchange->services->devices);
    }
}

struct exchange *exchange_start(struct services *services, const struct membership *membership,
                                exchange_fn *done, void *data)
{
    struct exchange *exchange = g_new(struct exchange, 1);
    *exchange = (struct exchange){services, membership, done, data, g_strdup(services->state_dir)};
    pool_run(services->pool, measure, measured, exchange);
    return exchange;
}

void exchange_cancel(struct exchange *exchange)
{
    exchange->done = NULL;
    if (exchange->awaits_devices)
        devices_unobserve(exchange->services->devices, on_devices, exchange);
    http_cancel(exchange->call);
    if (exchange->awaits_devices || exchange->call) /* otherwise a callback of the pool is to come */
        conclude(exchange);
}
