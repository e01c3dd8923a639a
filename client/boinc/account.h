/* What is stored of a project, in its source_data. The conventions of records.h hold. */
#pragma once

#include "client/boinc/records.h"

struct boinc_account {
    char *key;
    char **builtin; /* applications that our own search runs */
    bool no_new_work, detaching;
    bool abandoning; /* the detach is not to wait for finished results */

    char *host_cpid;
    int hostid;
    int rpc_seqno; /* of the next request */
    char **schedulers;
    char *moved_url; /* its new address, if it has moved since it was attached */
    bool moving;     /* the page there has not been read yet */
    char *code_sign_key;

    /* From the latest replies. */
    int userid, teamid;
    char *user_name, *team_name, *host_venue;
    char *email_hash, *cross_project_id; /* the user's; see request.c */
    double user_create_time, cpid_time;  /* when the account was made, and the id if that is known */
    double user_total_credit, user_expavg_credit, host_total_credit, host_expavg_credit;
    char *project_preferences; /* the content of that element, as it came */
    double resource_share;
    int no_apps, unwanted; /* a bit for each resource that the project, or the account's owner, rules out */
    json_t *messages;      /* "latest": an array of {time, priority, text} */
    GPtrArray *versions;   /* of struct boinc_version */
    GPtrArray *sticky;     /* of struct boinc_file */
    GPtrArray *project_files; /* likewise; see project_files.h */
    bool send_full_workload;  /* its server wants to know of all the host's tasks */

    /* Unix times and spans in seconds. */
    double last_contact;
    double usual_delay_s;        /* what the server asks for after an ordinary reply */
    double delay_s, delay_until; /* the delay in force */
    double next_rpc;             /* when the server wants to hear from us anyway, or 0 */
    double skew_s;               /* the server's clock less ours */
    double usage, usage_time;    /* see fetch_decay() */
    json_t *speeds;              /* see estimate.h */
};

struct boinc_account *boinc_account_from_json(const json_t *object);
void boinc_account_to_json(const struct boinc_account *account, json_t *object);
void boinc_account_free(void *account);

/* Takes the user, credit, host id and preferences from a reply, where it has them. */
void boinc_account_read_reply(struct boinc_account *account, const struct xml *reply);

/* What the preferences for the host's venue say to applications, as it came; or NULL. The caller frees it. */
char *boinc_account_app_preferences(const struct boinc_account *account);

/* Takes the reply's code-signing key if it is the first, or is signed with the one before. */
bool boinc_account_read_key(struct boinc_account *account, const struct xml *reply, GError **error);
