#include "client/dashboard/pages.h"

#include <event2/buffer.h>
#include <event2/http.h>
#include <string.h>

#include "client/base/values.h"
#include "client/monitor/metrics.h"
#include "common/embed.h"

#define FOLDER "client/dashboard/page/"
#define SCRIPT "text/javascript; charset=utf-8"

/* Trusted Types make the browser refuse any string that a script would have parsed as markup. */
#define POLICY                                                                                               \
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "          \
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; "      \
    "trusted-types 'none'"

EMBED(page_index, FOLDER "index.html");
EMBED(page_style, FOLDER "style.css");
EMBED(page_icon, FOLDER "icon.svg");
EMBED(page_main, FOLDER "main.js");
EMBED(page_api, FOLDER "api.js");
EMBED(page_dom, FOLDER "dom.js");
EMBED(page_format, FOLDER "format.js");
EMBED(page_cards, FOLDER "cards.js");
EMBED(page_tasks, FOLDER "tasks.js");
EMBED(page_projects, FOLDER "projects.js");
EMBED(page_manager, FOLDER "manager.js");
EMBED(page_compare, FOLDER "compare.js");

static const struct page {
    const char *path, *type, *text;
} pages[] = {
    {"/", "text/html; charset=utf-8", page_index},
    {"/style.css", "text/css; charset=utf-8", page_style},
    {"/icon.svg", "image/svg+xml", page_icon},
    {"/main.js", SCRIPT, page_main},
    {"/api.js", SCRIPT, page_api},
    {"/dom.js", SCRIPT, page_dom},
    {"/format.js", SCRIPT, page_format},
    {"/cards.js", SCRIPT, page_cards},
    {"/tasks.js", SCRIPT, page_tasks},
    {"/projects.js", SCRIPT, page_projects},
    {"/manager.js", SCRIPT, page_manager},
    {"/compare.js", SCRIPT, page_compare},
};

static void send_text(struct evhttp_request *request, const char *type, const char *text)
{
    struct evkeyvalq *headers = evhttp_request_get_output_headers(request);
    evhttp_add_header(headers, "Content-Type", type);
    evhttp_add_header(headers, "Content-Security-Policy", POLICY);
    evhttp_add_header(headers, "Cross-Origin-Opener-Policy", "same-origin");
    evhttp_add_header(headers, "Cross-Origin-Resource-Policy", "same-origin");
    evhttp_add_header(headers, "Referrer-Policy", "no-referrer");
    evhttp_add_header(headers, "X-Content-Type-Options", "nosniff");
    evhttp_add_header(headers, "Cache-Control", "no-store");
    evbuffer_add(evhttp_request_get_output_buffer(request), text, strlen(text));
    evhttp_send_reply(request, HTTP_OK, NULL, NULL);
}

static void on_metrics(const GString *text, void *request)
{
    send_text(request, METRICS_TYPE, text->str);
}

bool pages_serve(struct services *services, struct evhttp_request *request)
{
    const char *path = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    if (g_strcmp0(path, "/metrics") == 0) {
        metrics_write(services, on_metrics, request);
        return true;
    }
    for (const struct page *page = pages; page < pages + G_N_ELEMENTS(pages); page++) {
        if (g_strcmp0(path, page->path) == 0) {
            send_text(request, page->type, page->text);
            return true;
        }
    }
    return false;
}

void pages_route_address(struct api_request *request)
{
    api_reply(request, json_pack("{so}", "address", values_text(request->services->http_address)));
}
