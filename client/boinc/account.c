#include "client/boinc/account.h"

#include <math.h>
#include <string.h>

#include "client/boinc/bounds.h"
#include "client/boinc/fields.h"
#include "client/boinc/signature.h"
#include "common/error.h"

enum { DEFAULT_SHARE = 100 };

static const struct field TABLE[] = {
    FIELD_OURS(boinc_account, key, TEXT),
    FIELD_OURS(boinc_account, builtin, TEXTS),
    FIELD_OURS(boinc_account, no_new_work, FLAG),
    FIELD_OURS(boinc_account, detaching, FLAG),
    FIELD_OURS(boinc_account, abandoning, FLAG),
    FIELD_OURS(boinc_account, host_cpid, TEXT),
    FIELD_OURS(boinc_account, hostid, INT),
    FIELD_OURS(boinc_account, rpc_seqno, INT),
    FIELD_OURS(boinc_account, schedulers, TEXTS),
    FIELD_OURS(boinc_account, moved_url, TEXT),
    FIELD_OURS(boinc_account, moving, FLAG),
    FIELD_OURS(boinc_account, code_sign_key, TEXT),
    FIELD_THEIRS(boinc_account, userid, INT),
    FIELD_THEIRS(boinc_account, teamid, INT),
    FIELD_THEIRS(boinc_account, email_hash, TEXT),
    FIELD_THEIRS(boinc_account, cross_project_id, TEXT),
    FIELD_THEIRS(boinc_account, user_create_time, REAL),
    FIELD_THEIRS(boinc_account, cpid_time, REAL),
    FIELD_THEIRS(boinc_account, user_name, TEXT),
    FIELD_THEIRS(boinc_account, team_name, TEXT),
    FIELD_THEIRS(boinc_account, host_venue, TEXT),
    FIELD_THEIRS(boinc_account, user_total_credit, REAL),
    FIELD_THEIRS(boinc_account, user_expavg_credit, REAL),
    FIELD_THEIRS(boinc_account, host_total_credit, REAL),
    FIELD_THEIRS(boinc_account, host_expavg_credit, REAL),
    FIELD_OURS(boinc_account, project_preferences, TEXT),
    FIELD_OURS(boinc_account, resource_share, REAL),
    FIELD_OURS(boinc_account, no_apps, INT),
    FIELD_OURS(boinc_account, unwanted, INT),
    FIELD_OURS(boinc_account, messages, OBJECT),
    FIELD_LIST_OF(boinc_account, versions, boinc_version_fields),
    FIELD_LIST_OF(boinc_account, sticky, boinc_file_fields),
    FIELD_LIST_OF(boinc_account, project_files, boinc_file_fields),
    FIELD_THEIRS(boinc_account, send_full_workload, FLAG),
    FIELD_OURS(boinc_account, last_contact, REAL),
    FIELD_OURS(boinc_account, usual_delay_s, REAL),
    FIELD_OURS(boinc_account, delay_s, REAL),
    FIELD_OURS(boinc_account, delay_until, REAL),
    FIELD_OURS(boinc_account, next_rpc, REAL),
    FIELD_OURS(boinc_account, skew_s, REAL),
    FIELD_OURS(boinc_account, usage, REAL),
    FIELD_OURS(boinc_account, usage_time, REAL),
    FIELD_OURS(boinc_account, speeds, OBJECT),
    {NULL},
};
static const struct fields FIELDS = {sizeof(struct boinc_account), boinc_account_free, TABLE};

struct boinc_account *boinc_account_from_json(const json_t *object)
{
    struct boinc_account *account = fields_from_json(&FIELDS, object);
    if (!*account->project_preferences)
        account->resource_share = DEFAULT_SHARE;
    return account;
}

void boinc_account_to_json(const struct boinc_account *account, json_t *object)
{
    fields_to_json(&FIELDS, account, object);
}

void boinc_account_free(void *account)
{
    fields_free(&FIELDS, account);
}

/* Preferences may hold a set for each place ("home", "work") that a host can be given. */
static const struct xml *for_venue(const struct xml *preferences, const char *venue)
{
    XML_EACH (set, preferences, "venue") {
        if (g_strcmp0(xml_attribute(set, "name"), venue) == 0)
            return set;
    }
    return preferences;
}

static void read_preferences(struct boinc_account *account, const struct xml *element)
{
    static const char *const REFUSALS[BOINC_RESOURCES] = {"no_cpu", "no_cuda", "no_ati", "no_intel_gpu"};
    g_autofree char *text = xml_raw(element);
    if (!text || strlen(text) > BOINC_MAX_TEXT_BYTES)
        return;
    g_autoptr(XmlDocument) all = xml_parse_content(element);
    const struct xml *preferences = for_venue(all, account->host_venue);
    fields_set_text(&account->project_preferences, text);
    account->resource_share = fmin(fmax(xml_real(preferences, "resource_share", DEFAULT_SHARE), 0), 1e6);
    account->unwanted = 0;
    for (int resource = 0; resource < BOINC_RESOURCES; resource++)
        account->unwanted |= xml_flag(preferences, REFUSALS[resource]) << resource;
    XML_EACH (refusal, preferences, "no_rsc")
        account->unwanted |= 1 << boinc_resource_from_name(xml_text(refusal));
}

char *boinc_account_app_preferences(const struct boinc_account *account)
{
    g_autofree char *text = g_strdup_printf("<all>%s</all>", account->project_preferences);
    g_autoptr(XmlDocument) all = xml_parse(text, strlen(text), "all", NULL);
    const struct xml *own = xml_child(for_venue(all, account->host_venue), "project_specific");
    return xml_raw(own ? own : xml_child(all, "project_specific"));
}

void boinc_account_read_reply(struct boinc_account *account, const struct xml *reply)
{
    fields_read_xml(&FIELDS, account, reply);
    int64_t hostid = xml_integer(reply, "hostid", 0);
    if (hostid > 0 && hostid <= G_MAXINT && hostid != account->hostid) {
        account->hostid = (int)hostid;
        account->rpc_seqno = 0;
    }
    read_preferences(account, xml_child(reply, "project_preferences"));
    account->no_apps = 0;
    XML_EACH (absent, reply, "no_rsc_apps")
        account->no_apps |= 1 << boinc_resource_from_name(xml_text(absent));
}

bool boinc_account_read_key(struct boinc_account *account, const struct xml *reply, GError **error)
{
    const char *key = xml_string(reply, "code_sign_key", "");
    if (!*key || strcmp(key, account->code_sign_key) == 0)
        return true;
    if (!signature_key_is_valid(key))
        return error_set(error, ERROR_FORMAT, "the code-signing key that it sent is not a key");
    const char *signature = xml_string(reply, "code_sign_key_signature", "");
    if (*account->code_sign_key && !signature_vouches_for_key(account->code_sign_key, signature, key))
        return error_set(error, ERROR_VALUE, "its new code-signing key is not signed with the old one");
    fields_set_text(&account->code_sign_key, key);
    return true;
}
