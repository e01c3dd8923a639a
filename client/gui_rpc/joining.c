/* Joining a project from a tool, which asks for its configuration, looks up or makes the account, and
 * attaches. */
#include "client/api/control.h"
#include "client/base/values.h"
#include "client/boinc/bounds.h"
#include "client/boinc/url.h"
#include "client/gui_rpc/call.h"
#include "client/sources/boinc/boinc.h"

void joining_forget(struct inquiry *inquiry)
{
    http_cancel(inquiry->call);
    if (inquiry->answer)
        g_string_free(inquiry->answer, TRUE);
    *inquiry = (struct inquiry){0};
}

static void write_error(GString *out, const char *element, int64_t number, const char *message)
{
    xml_open(out, element);
    xml_put_integer(out, "error_num", number);
    if (message)
        xml_put_short(out, "error_msg", message);
    xml_close(out, element);
}

/* The site's answer, if it is an `element`. If not, the inquiry's answer is the error. */
static struct xml *take_reply(struct inquiry *inquiry, const struct http_reply *reply, const char *element)
{
    *inquiry = (struct inquiry){.answer = g_string_new(NULL)};
    g_autoptr(XmlDocument) found = xml_parse(reply->body->str, reply->body->len, element, NULL);
    g_autoptr(XmlDocument) refusal = xml_parse(reply->body->str, reply->body->len, "error", NULL);
    const struct xml *complaint = refusal ? refusal : found;
    if (reply->problem)
        write_error(inquiry->answer, element, RPC_HTTP_FAILED, reply->problem);
    else if (xml_integer(complaint, "error_num", 0) != 0)
        write_error(inquiry->answer, element, xml_integer(complaint, "error_num", 0),
                    xml_string(complaint, "error_msg", NULL));
    else if (!found)
        write_error(inquiry->answer, element, RPC_BAD_URL, "the answer is not a BOINC project's");
    return inquiry->answer->len ? NULL : g_steal_pointer(&found);
}

static void inquire(struct call *call, struct inquiry *inquiry, const char *page, http_done_fn *done)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *site = url_canonical(xml_string(call->arguments, "url", ""), &error);
    joining_forget(inquiry);
    if (!site) {
        call_fail(call, error->message);
        return;
    }
    struct gui_rpc *rpc = call->rpc;
    if (!rpc->http)
        rpc->http = http_create(call->services->base, call->services->pool);
    g_autofree char *url = g_strconcat(site, page, NULL);
    struct http_request request = {url, boinc_project_route(call->services, site), BOINC_MAX_ANSWER_BYTES};
    inquiry->call = http_start(rpc->http, &request, done, inquiry);
    xml_put_flag(call->out, "success", true);
    call_end(call);
}

static void answer_poll(struct call *call, const struct inquiry *inquiry, const char *element)
{
    if (inquiry->answer)
        g_string_append(call->out, inquiry->answer->str);
    else
        write_error(call->out, element, inquiry->call ? RPC_IN_PROGRESS : RPC_NOT_FOUND, NULL);
    call_end(call);
}

static void copy_texts(GString *out, const struct xml *parent, const char *const *names)
{
    for (; *names; names++)
        if (xml_child(parent, *names))
            xml_put(out, *names, xml_string(parent, *names, ""));
}

/* It is written afresh, since the site's own text need not be well-formed. */
static void on_configuration(const struct http_reply *reply, void *data)
{
    struct inquiry *inquiry = data;
    g_autoptr(XmlDocument) configuration = take_reply(inquiry, reply, "project_config");
    if (!configuration)
        return;
    GString *out = inquiry->answer;
    xml_open(out, "project_config");
    copy_texts(out, configuration,
               (const char *const[]){"name", "master_url", "web_rpc_url_base", "min_passwd_length",
                                     "terms_of_use", NULL});
    static const char *const flags[] = {
        "uses_username",       "account_manager",           "sched_stopped",
        "web_stopped",         "account_creation_disabled", "client_account_creation_disabled",
        "terms_of_use_is_html"};
    for (size_t i = 0; i < G_N_ELEMENTS(flags); i++)
        xml_put_flag(out, flags[i], xml_flag(configuration, flags[i]));
    xml_open(out, "platforms");
    XML_EACH (platform, xml_child(configuration, "platforms"), "platform") {
        xml_open(out, "platform");
        copy_texts(out, platform,
                   (const char *const[]){"platform_name", "user_friendly_name", "plan_class", NULL});
        xml_close(out, "platform");
    }
    xml_close(out, "platforms");
    xml_close(out, "project_config");
}

void joining_get_configuration(struct call *call)
{
    inquire(call, &call->configuration, "get_project_config.php", on_configuration);
}

void joining_poll_configuration(struct call *call)
{
    answer_poll(call, &call->configuration, "project_config");
}

static void on_account(const struct http_reply *reply, void *data)
{
    struct inquiry *inquiry = data;
    g_autoptr(XmlDocument) account = take_reply(inquiry, reply, "account_out");
    if (!account)
        return;
    xml_open(inquiry->answer, "account_out");
    xml_put(inquiry->answer, "authenticator", xml_string(account, "authenticator", ""));
    xml_close(inquiry->answer, "account_out");
}

/* A page's name and a query with the call's arguments of these names. */
static GString *page_with(const char *name, const struct call *call, const char *const *arguments)
{
    GString *page = g_string_new(name);
    for (const char *const *each = arguments; *each; each++) {
        g_string_append_printf(page, "%c%s=", each == arguments ? '?' : '&', *each);
        g_string_append_uri_escaped(page, xml_string(call->arguments, *each, ""), NULL, false);
    }
    return page;
}

void joining_look_up(struct call *call)
{
    g_autoptr(GString) page =
        page_with("lookup_account.php", call, (const char *const[]){"email_addr", "passwd_hash", NULL});
    inquire(call, &call->lookup, page->str, on_account);
}

void joining_create_account(struct call *call)
{
    bool has_team = *xml_string(call->arguments, "team_name", "");
    g_autoptr(GString) page = page_with(
        "create_account.php", call,
        (const char *const[]){"email_addr", "passwd_hash", "user_name", has_team ? "team_name" : NULL, NULL});
    if (xml_flag(call->arguments, "consented_to_terms"))
        g_string_append(page, "&consent_flag=1&source=" PACKAGE_NAME);
    inquire(call, &call->lookup, page->str, on_account);
}

void joining_poll_lookup(struct call *call)
{
    answer_poll(call, &call->lookup, "account_out");
}

static void on_attached(enum api_status status, json_t *reply, void *data)
{
    struct call *call = data;
    call->rpc->attach_error = status == API_OK ? 0 : RPC_BAD_URL;
    if (status == API_OK)
        call_succeed(call);
    else
        call_fail(call, values_get_text(reply, "error", ""));
}

/* Attaching again would drop the project's --builtin applications. */
void joining_attach(struct call *call)
{
    const char *url = xml_string(call->arguments, "project_url", "");
    json_auto_t *body = json_pack("{so so}", "url", values_text(url), "key",
                                  values_text(xml_string(call->arguments, "authenticator", "")));
    if (control_find_project(call->services->queue, url))
        call_fail(call, "Already attached to project");
    else
        api_handle(call->services, "POST", "/api/attach", body, on_attached, call);
}

void joining_poll_attach(struct call *call)
{
    write_error(call->out, "project_attach_reply", call->rpc->attach_error, NULL);
    call_end(call);
}
