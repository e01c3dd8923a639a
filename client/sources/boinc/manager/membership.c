#include "client/sources/boinc/manager/membership.h"

#include <string.h>

#include "client/boinc/bounds.h"
#include "client/boinc/fields.h"
#include "client/boinc/signature.h"
#include "common/error.h"
#include "common/log.h"

enum { NO_ACCOUNT = -136, WRONG_PASSWORD = -206, SHORTEST_SECRET = 8 };

static const struct field TABLE[] = {
    FIELD_OURS(membership, url, TEXT),
    FIELD_OURS(membership, login, TEXT),
    FIELD_OURS(membership, password_hash, TEXT),
    FIELD_OURS(membership, authenticator, TEXT),
    FIELD_OURS(membership, signing_key, TEXT),
    FIELD_OURS(membership, opaque, TEXT),
    FIELD_OURS(membership, host_cpid, TEXT),
    FIELD_THEIRS(membership, name, TEXT),
    FIELD_THEIRS(membership, user_name, TEXT),
    FIELD_THEIRS(membership, team_name, TEXT),
    FIELD_OURS(membership, dynamic, FLAG),
    FIELD_OURS(membership, messages, TEXTS),
    FIELD_OURS(membership, last_sync, REAL),
    FIELD_OURS(membership, next, OBJECT),
    FIELD_OURS(membership, failures, INT),
    FIELD_OURS(membership, problem, TEXT),
    {NULL},
};
static const struct fields FIELDS = {sizeof(struct membership), membership_free, TABLE};

struct membership *membership_from_json(const json_t *object)
{
    return fields_from_json(&FIELDS, object);
}

json_t *membership_to_json(const struct membership *membership)
{
    json_t *object = json_object();
    fields_to_json(&FIELDS, membership, object);
    return object;
}

void membership_free(void *membership)
{
    fields_free(&FIELDS, membership);
}

const char *membership_name(const struct membership *membership)
{
    return *membership->name ? membership->name : membership->url;
}

static void conceal(GString *text, const char *secret)
{
    if (strlen(secret) >= SHORTEST_SECRET)
        g_string_replace(text, secret, "(hidden)", 0);
}

/* Anyone on the host may read what the manager says. The caller frees it. */
static char *fit_to_show(const struct membership *membership, const struct xml *reply, const char *text)
{
    g_autoptr(GString) shown = g_string_new_len(text, (gssize)strnlen(text, 2 * BOINC_MAX_FIELD_BYTES));
    conceal(shown, membership->password_hash);
    conceal(shown, membership->authenticator);
    conceal(shown, xml_string(reply, "authenticator", ""));
    XML_EACH (account, reply, "account")
        conceal(shown, xml_string(account, "authenticator", ""));
    g_string_truncate(shown, BOINC_MAX_FIELD_BYTES);
    return log_printable(g_strdelimit(shown->str, "\r\n\t", ' '));
}

static int check_refusal(const struct membership *membership, const struct xml *reply, GError **error)
{
    int number = (int)CLAMP(xml_integer(reply, "error_num", 0), G_MININT, G_MAXINT);
    g_autofree char *text =
        fit_to_show(membership, reply, xml_string(reply, "error_msg", xml_string(reply, "error", "")));
    if (*text)
        error_set(error, ERROR_VALUE, "it says: %s", text);
    else if (number == WRONG_PASSWORD || number == NO_ACCOUNT)
        error_set(error, ERROR_VALUE, "it says that the name or the password is wrong");
    else if (number != 0)
        error_set(error, ERROR_VALUE, "it refuses, with BOINC's error %d", number);
    return *text && number == 0 ? MEMBERSHIP_FAILED : number;
}

static bool check_key(const struct membership *membership, const char *key, GError **error)
{
    if (!signature_key_is_valid(key))
        return error_set(error, ERROR_FORMAT, "its reply has no valid signing key");
    if (*membership->signing_key && strcmp(key, membership->signing_key) != 0)
        return error_set(error, ERROR_VALUE,
                         "its reply has another signing key than before; if its site announces a new one, "
                         "leave and join again");
    return true;
}

int membership_check_reply(const struct membership *membership, const struct xml *reply, GError **error)
{
    int refusal = check_refusal(membership, reply, error);
    if (refusal != 0)
        return refusal;
    /* The members of an account that is not closed would pass for the manager's own. */
    if (!xml_check_pairs(reply, error)) {
        g_prefix_error(error, "its reply is broken XML: ");
        return MEMBERSHIP_BAD_XML;
    }
    if (xml_size(xml_child(reply, "opaque")) > BOINC_MAX_TEXT_BYTES ||
        xml_size(xml_child(reply, "authenticator")) > BOINC_MAX_FIELD_BYTES) {
        error_set(error, ERROR_FORMAT, "its reply has over %d bytes in <opaque>, or %d in <authenticator>",
                  BOINC_MAX_TEXT_BYTES, BOINC_MAX_FIELD_BYTES);
        return MEMBERSHIP_BAD_XML;
    }
    return check_key(membership, xml_string(reply, "signing_key", ""), error) ? 0 : MEMBERSHIP_BAD_SIGNATURE;
}

static void read_messages(struct membership *membership, const struct xml *reply)
{
    g_autoptr(GStrvBuilder) messages = g_strv_builder_new();
    int count = 0;
    XML_EACH (message, reply, "message") {
        if (!*xml_text(message) || count++ >= BOINC_MAX_MESSAGES)
            continue;
        g_autofree char *text = fit_to_show(membership, reply, xml_text(message));
        log_info("%s says: %s", membership_name(membership), text);
        g_strv_builder_add(messages, text);
    }
    g_strfreev(membership->messages);
    membership->messages = g_strv_builder_end(messages);
}

void membership_read_reply(struct membership *membership, const struct xml *reply)
{
    fields_read_xml(&FIELDS, membership, reply);
    read_messages(membership, reply);
    membership->dynamic = xml_flag(reply, "dynamic");
    fields_set_text(&membership->signing_key, xml_string(reply, "signing_key", ""));
    g_autofree char *opaque = xml_raw(xml_child(reply, "opaque"));
    if (opaque && *g_strstrip(opaque))
        fields_set_text(&membership->opaque, opaque);
    if (*xml_string(reply, "authenticator", "")) {
        fields_set_text(&membership->authenticator, xml_string(reply, "authenticator", ""));
        fields_set_text(&membership->login, "");
        fields_set_text(&membership->password_hash, "");
    }
}
