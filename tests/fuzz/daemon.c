/* The targets for all that a running daemon hears. Each input gets a new one, in the world of world.h. */
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/api/server.h"
#include "client/base/state_dir.h"
#include "client/core/api.h"
#include "client/daemon/assembly.h"
#include "client/daemon/modules.h"
#include "client/daemon/notify.h"
#include "client/devices/devices.h"
#include "client/gui_rpc/gui_rpc.h"
#include "client/keeper/keeper.h"
#include "client/sampler/sampler.h"
#include "client/sources/boinc/contact.h"
#include "client/sources/boinc/internal.h"
#include "client/sources/boinc/project.h"
#include "tests/fuzz/world.h"
#include "tests/fuzz/wrap.h"

#define PROJECT_URL "http://project.invalid/"
#define OUTPUT_BYTES 8192
#define PASSWORD "secret"
#define TOKEN "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
#define CARD                                                                                                 \
    "{\"devices\": [{\"id\": \"a\", \"name\": \"Card\", \"vendor\": \"NVIDIA\", \"capability\": \"7.5\", "   \
    "\"memory_bytes\": 8e9, \"units\": 40, \"clock_mhz\": 1500, \"backends\": [{\"backend\": \"cuda\", "     \
    "\"driver\": \"580.1\", \"api_version\": 13000}, {\"backend\": \"opencl\"}]}], \"problems\": []}"

struct session {
    struct services services;
    GPtrArray *modules;
    int unanswered;
    int tool; /* a GUI RPC connection, or -1 */
};

static void on_answer(enum api_status status, json_t *reply, void *data)
{
    ((struct session *)data)->unanswered--;
    g_assert_true(status == API_OK ? json_is_object(reply) : json_is_string(json_object_get(reply, "error")));
}

__typeof__(api_handle) real_api_handle REAL(api_handle);

STAND_IN(void, api_handle,
         (struct services * services, const char *method, const char *path, json_t *body,
          api_answer_fn *answer, void *data))
{
    if (json_is_string(json_object_get(body, "out_dir"))) /* it would be made, wherever it is */
        json_object_set_new(body, "out_dir", json_string(fuzz_folder()));
    real_api_handle(services, method, path, body, answer, data);
}

static void request_by_http(struct session *session, const struct part *part)
{
    int caller = world_connect_http();
    send(caller, part->data, part->size, MSG_NOSIGNAL);
    world_settle(&session->services);
    close(caller);
}

static void request(struct session *session, const char *method, const char *path, const char *text)
{
    json_auto_t *body = json_loads(text, 0, NULL);
    if (!json_is_object(body))
        return;
    session->unanswered++;
    api_handle(&session->services, method, path, body, on_answer, session);
    world_settle(&session->services);
}

/* The caller frees the reply. */
static struct xml *call(struct session *session, const char *text, size_t size)
{
    g_autoptr(GString) bytes = g_string_new("<boinc_gui_rpc_request>");
    g_string_append(g_string_append_len(bytes, text, (gssize)size), "</boinc_gui_rpc_request>\003");
    send(session->tool, bytes->str, bytes->len, MSG_NOSIGNAL);
    world_settle(&session->services);
    char reply[1 << 16];
    ssize_t count = read(session->tool, reply, sizeof reply);
    return xml_parse(reply, (size_t)MAX(count, 0), "boinc_gui_rpc_reply", NULL);
}

static void log_in(struct session *session)
{
    session->tool = world_connect();
    g_autoptr(XmlDocument) challenge = call(session, "<auth1/>", strlen("<auth1/>"));
    g_autofree char *both = g_strconcat(xml_string(challenge, "nonce", ""), PASSWORD, NULL);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_MD5, both, -1);
    g_autofree char *proof = g_strdup_printf("<auth2><nonce_hash>%s</nonce_hash></auth2>", hash);
    g_autoptr(XmlDocument) verdict = call(session, proof, strlen(proof));
    g_assert_true(xml_flag(verdict, "authorized"));
}

/* The server's delay is not waited for. */
static void answer_as_scheduler(struct session *session, const struct part *part)
{
    struct project *row = queue_find_project(session->services.queue, PROJECT_URL);
    struct boinc_project *project = row ? project_of(row) : NULL;
    if (project && !project->contact)
        contact_start(project);
    world_settle(&session->services);
    const char page[] = "<scheduler>" PROJECT_URL "cgi</scheduler>";
    world_answer(WORLD_PAGE, &(struct part){.data = (char *)page, .size = strlen(page)});
    world_settle(&session->services);
    world_answer(WORLD_SCHEDULER, part);
}

/* Long enough that an upload first asks what the server has. */
static void write_output(const struct part *part)
{
    g_autofree char *bytes = g_malloc0(part->size + OUTPUT_BYTES);
    fuzz_write("projects/project.invalid/output", memcpy(bytes, part->data, part->size),
               part->size + OUTPUT_BYTES);
}

static void play(struct session *session, const struct part *part)
{
    const char *label = part->label;
    if (g_str_has_prefix(label, "GET "))
        request(session, "GET", label + strlen("GET "), part->data);
    else if (g_str_has_prefix(label, "POST "))
        request(session, "POST", label + strlen("POST "), part->data);
    else if (g_str_equal(label, "http"))
        request_by_http(session, part);
    else if (g_str_equal(label, "scheduler"))
        answer_as_scheduler(session, part);
    else if (g_str_equal(label, "manager"))
        world_answer(WORLD_MANAGER, part);
    else if (g_str_equal(label, "page"))
        world_answer(WORLD_PAGE, part);
    else if (g_str_equal(label, "download"))
        world_answer(WORLD_DOWNLOAD, part);
    else if (g_str_equal(label, "upload"))
        world_answer(WORLD_UPLOAD, part);
    else if (g_str_equal(label, "output"))
        write_output(part);
    else if (g_str_equal(label, "worker"))
        world_speak_as("--worker", part);
    else if (g_str_equal(label, "keeper"))
        world_speak_as(KEEPER_FLAG, part);
    else if (g_str_equal(label, "sampler"))
        world_speak_as(SAMPLER_FLAG, part);
    else if (g_str_equal(label, "stock"))
        world_answer_as_stock_client(part);
    else if (g_str_equal(label, "call") && session->tool >= 0)
        xml_free(call(session, part->data, part->size));
    world_settle(&session->services);
}

static void start(struct session *session, const GArray *parts)
{
    struct services *services = &session->services;
    const struct part *listing = fuzz_find(parts, "devices");
    world_open(listing ? listing->data : CARD);
    fuzz_write(STATE_GUI_RPC_PASSWORD, PASSWORD, strlen(PASSWORD));
    *services = (struct services){.settings = settings_create(), .state_dir = fuzz_folder()};
    g_assert_true(settings_override(services->settings, "watch", "true", "--watch", NULL));
    g_assert_true(assembly_open(services, NULL));
    bool by_http = fuzz_find(parts, "http") != NULL;
    g_assert_true(!by_http || state_dir_write_token(fuzz_folder(), TOKEN, NULL));
    session->modules = g_ptr_array_new();
    for (const struct module *module = modules_table; module->start; module++) {
        bool unused = module->start == notify_start || (module->start == server_start && !by_http);
        g_ptr_array_add(session->modules, unused ? NULL : module->start(services, NULL));
    }
    devices_probe(services->devices);
    world_settle(services);
}

static void stop(struct session *session)
{
    struct services *services = &session->services;
    request(session, "GET", "/api/status", "{}");
    if (session->tool >= 0)
        close(session->tool);
    world_hang_up(services);
    world_settle(services);
    g_assert_cmpint(session->unanswered, ==, 0);
    for (unsigned i = session->modules->len; i-- > 0;)
        if (session->modules->pdata[i])
            modules_table[i].stop(session->modules->pdata[i]);
    g_ptr_array_unref(session->modules);
    assembly_close(services, 1);
    settings_destroy(services->settings);
}

static void run(const GArray *parts, bool attached, bool with_tool)
{
    struct session session = {.tool = -1};
    start(&session, parts);
    if (attached)
        request(&session, "POST", "/api/attach", "{\"url\": \"" PROJECT_URL "\", \"key\": \"key\"}");
    if (with_tool)
        log_in(&session);
    FUZZ_EACH (part, parts)
        play(&session, part);
    stop(&session);
}

void fuzz_project(const GArray *parts)
{
    run(parts, true, false);
}

void fuzz_manager(const GArray *parts)
{
    struct session session = {.tool = -1};
    start(&session, parts);
    log_in(&session);
    request(&session, "POST", "/api/attach", "{\"url\": \"" PROJECT_URL "\", \"key\": \"key\"}");
    request(&session, "POST", "/api/manager",
            "{\"action\": \"join\", \"url\": \"manager.invalid\", \"name\": \"a\", \"password\": \"b\"}");
    FUZZ_EACH (part, parts)
        play(&session, part);
    stop(&session);
}

void fuzz_rpc(const GArray *parts)
{
    run(parts, fuzz_find(parts, "scheduler") != NULL, true);
}

void fuzz_api(const GArray *parts)
{
    run(parts, false, false);
}
