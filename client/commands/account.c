#include "client/commands/account.h"

#include "client/base/values.h"
#include "client/commands/output.h"

enum { MESSAGES_SHOWN = 3 };

void account_print(const json_t *project)
{
    if (json_is_true(json_object_get(project, "detaching")))
        output_line("    it is detached once its results are delivered; to give them up, detach it again");
    else if (json_is_true(json_object_get(project, "leaving")))
        output_line("    the account manager has dropped it; it is detached once its tasks are reported");
    else if (json_is_true(json_object_get(project, "managed")))
        output_line("    controlled by the account manager");
    if (*values_get_text(project, "user_name", ""))
        output_line("    %s has credit %.0f (%.0f a day), this host %.0f (%.0f a day); share %g",
                    values_get_text(project, "user_name", ""), values_get_real(project, "user_credit"),
                    values_get_real(project, "user_recent_credit"), values_get_real(project, "host_credit"),
                    values_get_real(project, "host_recent_credit"),
                    values_get_real(project, "resource_share"));
    if (values_get_real(project, "next_deadline") > 0) {
        g_autofree char *deadline = output_time(values_get_real(project, "next_deadline"));
        output_line("    next deadline %s; %.1f h of work queued, %.0f tasks at risk", deadline,
                    values_get_real(project, "queued_s") / 3600, values_get_real(project, "at_risk"));
    }
    const json_t *messages = json_object_get(project, "messages");
    size_t count = json_array_size(messages);
    for (size_t i = count - MIN(count, MESSAGES_SHOWN); i < count; i++) {
        g_autofree char *time = output_time(values_get_real(json_array_get(messages, i), "time"));
        output_line("    %s, the server: %s", time, values_get_text(json_array_get(messages, i), "text", ""));
    }
}
