#include "client/keeper/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <seccomp.h>
#include <stddef.h>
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

#define STOP SCMP_ACT_TRACE(0)

enum { IOPRIO_OF_PROCESS = 1, IOPRIO_OF_GROUP = 2 };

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

/* A call about the caller itself needs no check. */
static int add_process_rules(scmp_filter_ctx rules, const struct process_call *call)
{
    int number = seccomp_syscall_resolve_name(call->name);
    int failure =
        seccomp_rule_add(rules, STOP, number, 1, SCMP_A0(SCMP_CMP_NE, (scmp_datum_t)call->process_kind));
    if (call->has_kind)
        failure |= seccomp_rule_add(rules, STOP, number, 1, SCMP_A1(SCMP_CMP_NE, 0));
    return failure;
}

static int add_path_rules(scmp_filter_ctx rules)
{
    int failure = 0;
    unsigned flags_at;
    const char *name;
    for (size_t i = 0; (name = scratch_call_name(i, &flags_at)); i++)
        failure |= seccomp_rule_add(rules, STOP, seccomp_syscall_resolve_name(name), flags_at ? 1 : 0,
                                    SCMP_CMP(flags_at, SCMP_CMP_MASKED_EQ, AT_EMPTY_PATH, 0));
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
    /* This succeeds without effect, since the tracer could no longer read the caller's paths. */
    failure |= seccomp_rule_add(rules, SCMP_ACT_ERRNO(0), SCMP_SYS(prctl), 2,
                                SCMP_A0(SCMP_CMP_EQ, PR_SET_DUMPABLE), SCMP_A1(SCMP_CMP_EQ, 0));
    for (size_t i = 0; attributes_call_name(i); i++)
        failure |= seccomp_rule_add(rules, STOP, seccomp_syscall_resolve_name(attributes_call_name(i)), 0);
    for (size_t i = 0; i < G_N_ELEMENTS(PROCESS_CALLS); i++)
        failure |= add_process_rules(rules, &PROCESS_CALLS[i]);
    failure |= add_path_rules(rules);
    /* A tracer or a listener of the application's own could let its calls through. */
    failure |= seccomp_rule_add(rules, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(ptrace), 0);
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

bool filter_enter(void)
{
    struct sock_filter steps[BPF_MAXINSNS];
    ssize_t bytes = compile(steps);
    if (bytes < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0)
        return false;
    struct sock_fprog program = {(unsigned short)((size_t)bytes / sizeof *steps), steps};
    /* Without SPEC_ALLOW, kernels before 5.16 slow a filtered program's every store. */
    return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &program) == 0;
}

bool filter_is_possible(void)
{
    return syscall(SYS_seccomp, SECCOMP_GET_ACTION_AVAIL, 0, &(uint32_t){SECCOMP_RET_TRACE}) == 0;
}

static bool is_of_task(pid_t pid, pid_t keeper)
{
    return pid != getpid() && tree_holds(keeper, pid);
}

/* A group is the task's if the keeper or one of the task's processes leads it. */
static bool names_own_process(const struct process_call *call, const struct caller *caller, pid_t keeper)
{
    pid_t pid = (pid_t)caller->arguments[call->has_kind];
    int kind = call->has_kind ? (int)caller->arguments[0] : call->process_kind;
    if (kind == call->process_kind)
        return pid == 0 || is_of_task(pid, keeper);
    pid_t leader = pid ? pid : getpgid(caller->thread);
    return kind == call->group_kind && (leader == keeper || is_of_task(leader, keeper));
}

/* A process is named by a number, which the caller cannot change meanwhile, so the kernel may make the call.
 */
bool filter_refuses(const struct caller *caller, pid_t keeper)
{
    for (size_t i = 0; i < G_N_ELEMENTS(PROCESS_CALLS); i++)
        if (g_str_equal(caller->call, PROCESS_CALLS[i].name))
            return !names_own_process(&PROCESS_CALLS[i], caller, keeper);
    return false;
}
