#include "client/keeper/filter.h"

#include <errno.h>
#include <linux/filter.h>
#include <poll.h>
#include <seccomp.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client/keeper/attributes.h"
#include "client/keeper/scratch.h"
#include "client/keeper/tree.h"

/* Calls that came after Linux 6.5 have these numbers on every architecture. Several of them change modes, and
 * more may follow, so all are answered as that kernel would. */
enum { FIRST_LATE_CALL = 452, LAST_LATE_CALL = 1023 };

/* Once the keeper has taken a call up, no handled signal interrupts it. Since Linux 5.19. */
enum { FLAG_WAIT_KILLABLE = 1 << 5 };

enum { IOPRIO_OF_PROCESS = 1, IOPRIO_OF_GROUP = 2, YAMA_ONLY_ADMINISTRATORS = 2 };

static const struct process_call {
    const char *name;
    bool has_kind; /* the first argument says what the second names */
    int process_kind, group_kind;
} PROCESS_CALLS[] = {
    {"prlimit64"},
    {"sched_setaffinity"},
    {"sched_setattr"},
    {"sched_setparam"},
    {"sched_setscheduler"},
    {"setpriority", true, PRIO_PROCESS, PRIO_PGRP},
    {"ioprio_set", true, IOPRIO_OF_PROCESS, IOPRIO_OF_GROUP},
};

struct server {
    int listener;
    struct territory *territory;
    struct scratch *scratch;
};

/* A call about the caller itself needs no check, and so does not wait where a signal could interrupt it. */
static int add_process_rules(scmp_filter_ctx rules, const struct process_call *call)
{
    int number = seccomp_syscall_resolve_name(call->name);
    int failure = seccomp_rule_add(rules, SCMP_ACT_NOTIFY, number, 1,
                                   SCMP_A0(SCMP_CMP_NE, (scmp_datum_t)call->process_kind));
    if (call->has_kind)
        failure |= seccomp_rule_add(rules, SCMP_ACT_NOTIFY, number, 1, SCMP_A1(SCMP_CMP_NE, 0));
    return failure;
}

static int add_rules(scmp_filter_ctx rules)
{
    int failure = seccomp_attr_set(rules, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ERRNO(ENOSYS));
    if (seccomp_arch_native() == SCMP_ARCH_X86_64)
        failure |= seccomp_arch_add(rules, SCMP_ARCH_X86);
    if (seccomp_arch_native() == SCMP_ARCH_AARCH64)
        failure |= seccomp_arch_add(rules, SCMP_ARCH_ARM);
    /* Its operations pass no filter. */
    failure |= seccomp_rule_add(rules, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(io_uring_setup), 0);
    /* This succeeds without effect, since the keeper could no longer read the caller's paths. */
    failure |= seccomp_rule_add(rules, SCMP_ACT_ERRNO(0), SCMP_SYS(prctl), 2,
                                SCMP_A0(SCMP_CMP_EQ, PR_SET_DUMPABLE), SCMP_A1(SCMP_CMP_EQ, 0));
    for (size_t i = 0; attributes_call_name(i); i++)
        failure |= seccomp_rule_add(rules, SCMP_ACT_NOTIFY,
                                    seccomp_syscall_resolve_name(attributes_call_name(i)), 0);
    for (size_t i = 0; i < G_N_ELEMENTS(PROCESS_CALLS); i++)
        failure |= add_process_rules(rules, &PROCESS_CALLS[i]);
    failure |= scratch_add_rules(rules);
    /* With the keeper gone, a listener of the application's own could let its calls through. */
    return failure | seccomp_rule_add(rules, SCMP_ACT_ERRNO(EBUSY), SCMP_SYS(seccomp), 1,
                                      SCMP_A1(SCMP_CMP_MASKED_EQ, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                                              SECCOMP_FILTER_FLAG_NEW_LISTENER));
}

/* libseccomp has no rule for a range of calls, or for one that it does not know. Returns the bytes, or -1. */
static ssize_t compile(struct sock_filter program[BPF_MAXINSNS])
{
    static const struct sock_filter late_calls[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, FIRST_LATE_CALL, 0, 2),
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, LAST_LATE_CALL, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
    };
    int file = memfd_create("filter", MFD_CLOEXEC);
    if (file < 0)
        return -1;
    scmp_filter_ctx rules = seccomp_init(SCMP_ACT_ALLOW);
    bool made = rules && write(file, late_calls, sizeof late_calls) == sizeof late_calls &&
                add_rules(rules) == 0 && seccomp_export_bpf(rules, file) == 0;
    ssize_t bytes = made ? pread(file, program, BPF_MAXINSNS * sizeof *program, 0) : -1;
    seccomp_release(rules);
    close(file);
    if (bytes < 0)
        errno = ENOSYS;
    return bytes;
}

int filter_enter(void)
{
    struct sock_filter steps[BPF_MAXINSNS];
    ssize_t bytes = compile(steps);
    if (bytes < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return -1;
    struct sock_fprog program = {(unsigned short)((size_t)bytes / sizeof *steps), steps};
    /* Without SPEC_ALLOW, kernels before 5.16 slow a filtered program's every store. */
    unsigned long flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_SPEC_ALLOW;
    long listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | FLAG_WAIT_KILLABLE, &program);
    if (listener < 0 && errno == EINVAL)
        listener = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
    return (int)listener;
}

static void *try_filter(void *unused G_GNUC_UNUSED)
{
    int listener = filter_enter();
    if (listener < 0)
        return errno == EBUSY ? "the container's manager already intercepts system calls"
                              : "seccomp is missing or filtered out";
    close(listener);
    return NULL;
}

const char *filter_obstacle(void)
{
    g_autofree char *scope = NULL;
    if (g_file_get_contents("/proc/sys/kernel/yama/ptrace_scope", &scope, NULL, NULL) &&
        strtol(scope, NULL, 10) >= YAMA_ONLY_ADMINISTRATORS)
        return "kernel.yama.ptrace_scope is above 1";
    return g_thread_join(g_thread_new("trial", try_filter, NULL)); /* the filter ends with its thread */
}

/* A group is the task's if the keeper or one of the task's processes leads it. */
static bool names_own_process(const struct process_call *call, const struct seccomp_notif *request)
{
    pid_t pid = (pid_t)request->data.args[call->has_kind];
    int kind = call->has_kind ? (int)request->data.args[0] : call->process_kind;
    if (kind == call->process_kind)
        return pid == 0 || tree_holds(pid);
    pid_t leader = pid ? pid : getpgid((pid_t)request->pid);
    return kind == call->group_kind && (leader == getpid() || tree_holds(leader));
}

/* A process is named by a number, which the caller cannot change meanwhile, so the kernel may go on with that
 * call. A path lies in memory that it can change, so that call is made here. */
static struct seccomp_notif_resp answer(const struct server *server, const struct seccomp_notif *request)
{
    g_autofree char *name = seccomp_syscall_resolve_num_arch(request->data.arch, request->data.nr);
    struct seccomp_notif_resp response;
    if (scratch_answer(server->scratch, server->listener, name, request, &response))
        return response;
    for (size_t i = 0; i < G_N_ELEMENTS(PROCESS_CALLS); i++) {
        if (g_strcmp0(name, PROCESS_CALLS[i].name) != 0)
            continue;
        if (names_own_process(&PROCESS_CALLS[i], request))
            return (struct seccomp_notif_resp){request->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        return (struct seccomp_notif_resp){request->id, .error = -EPERM};
    }
    return (struct seccomp_notif_resp){request->id,
                                       .error = -attributes_change(server->territory, name, request)};
}

static void *serve(void *data)
{
    struct server *server = data;
    struct pollfd wait = {server->listener, POLLIN};
    while (TEMP_FAILURE_RETRY(poll(&wait, 1, -1)) > 0 && !(wait.revents & POLLHUP)) {
        struct seccomp_notif request = {0};
        /* Either step fails if the caller has gone meanwhile. */
        if (ioctl(server->listener, SECCOMP_IOCTL_NOTIF_RECV, &request) != 0)
            continue;
        struct seccomp_notif_resp response = answer(server, &request);
        ioctl(server->listener, SECCOMP_IOCTL_NOTIF_SEND, &response);
    }
    close(server->listener);
    territory_destroy(server->territory);
    scratch_destroy(server->scratch);
    g_free(server);
    return NULL;
}

void filter_serve(int listener, char **writable, char **hidden)
{
    struct server *server = g_new(struct server, 1);
    *server = (struct server){listener, territory_create(writable, hidden), scratch_create(writable)};
    g_thread_unref(g_thread_new("filter", serve, server));
}
