#include "tests/mocks/scenario.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "backends/kernels/interface.h"

static GMutex lock;

/* With the lock held. */
static GKeyFile *current_file(void)
{
    static GKeyFile *file;
    static struct stat seen;
    const char *path = g_getenv("PULSARD_MOCK");
    struct stat now;
    if (!file)
        file = g_key_file_new();
    if (path && stat(path, &now) == 0 &&
        (now.st_ino != seen.st_ino || now.st_size != seen.st_size ||
         now.st_mtim.tv_nsec != seen.st_mtim.tv_nsec)) {
        seen = now;
        g_key_file_load_from_file(file, path, G_KEY_FILE_NONE, NULL);
    }
    return file;
}

const char *scenario_text(int card, const char *key)
{
    g_autofree char *group = card == SCENARIO_DRIVER ? g_strdup("driver") : g_strdup_printf("card %d", card);
    g_mutex_lock(&lock);
    g_autofree char *text = g_key_file_get_value(current_file(), group, key, NULL);
    g_mutex_unlock(&lock);
    return g_intern_string(text ? text : "");
}

int64_t scenario_number(int card, const char *key)
{
    return g_ascii_strtoll(scenario_text(card, key), NULL, 10);
}

bool scenario_has_card(int card)
{
    return scenario_text(card, "name")[0];
}

bool scenario_lists(int card, const char *key, const char *word)
{
    g_auto(GStrv) words = g_strsplit(scenario_text(card, key), " ", -1);
    return g_strv_contains((const char *const *)words, word);
}

void scenario_uuid(int card, unsigned char uuid[16])
{
    memset(uuid, 0, 16);
    unsigned digits = 0;
    for (const char *at = scenario_text(card, "uuid"); *at && digits < 32; at++) {
        if (g_ascii_isxdigit(*at)) {
            uuid[digits / 2] = (unsigned char)(uuid[digits / 2] << 4 | g_ascii_xdigit_value(*at));
            digits++;
        }
    }
}

void scenario_pci(int card, uint32_t parts[4])
{
    g_auto(GStrv) fields = g_strsplit_set(scenario_text(card, "pci"), ":.", 4);
    for (unsigned i = 0; i < 4; i++)
        parts[i] = i < g_strv_length(fields) ? (uint32_t)strtoul(fields[i], NULL, 16) : 0;
}

static const char *fault_text(int card, const char *call)
{
    const char *text = scenario_text(card, call);
    return text[0] ? text : scenario_text(SCENARIO_DRIVER, call);
}

/* How many such calls came before this one. */
static unsigned count_call(const char *call)
{
    static GHashTable *counts;
    g_mutex_lock(&lock);
    if (!counts)
        counts = g_hash_table_new(g_str_hash, g_str_equal);
    unsigned before = GPOINTER_TO_UINT(g_hash_table_lookup(counts, call));
    g_hash_table_insert(counts, (char *)call, GUINT_TO_POINTER(before + 1));
    g_mutex_unlock(&lock);
    return before;
}

int scenario_fault(int card, const char *call, int lost)
{
    if (card != SCENARIO_DRIVER && !scenario_has_card(card))
        return lost;
    unsigned before = count_call(call);
    const char *fault = fault_text(card, call), *after = strstr(fault, " after ");
    if (!fault[0] || (after && before < strtoul(after + strlen(" after "), NULL, 10)))
        return 0;
    const char *victim = strstr(fault, " in ");
    if (victim && strtol(victim + strlen(" in "), NULL, 10) != getpid())
        return 0;
    if (g_str_has_prefix(fault, "wrong"))
        return SCENARIO_WRONG;
    scenario_log(card, "fault");
    if (g_str_has_prefix(fault, "crash")) {
        g_printerr("the mock driver gives up\n");
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(SIGSEGV, SIG_DFL);
        raise(SIGSEGV);
    }
    while (g_str_has_prefix(fault_text(card, call), "hang"))
        if (!strstr(fault, "busily"))
            g_usleep(G_USEC_PER_SEC / 20);
    return (int)strtol(fault, NULL, 10);
}

void scenario_log(int card, const char *what)
{
    FILE *log = fopen(scenario_text(SCENARIO_DRIVER, "log"), "ae");
    if (log) {
        fprintf(log, "%d %d %s\n", (int)getpid(), card, what);
        fclose(log);
    }
}

void scenario_spoil(void *arguments, size_t size)
{
    if (size == sizeof(struct arguments))
        ((struct arguments *)arguments)->rate *= 1.01f; /* every orbit is resampled 1 % too wide */
}
