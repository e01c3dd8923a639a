#include "client/keeper/caller.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <seccomp.h>
#include <stddef.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <unistd.h>

/* Functions may use so much below the stack pointer. */
#define RED_ZONE_BYTES 128
/* Go makes calls from small stacks in its heap, which have little more than this to spare. */
#define PUSH_LIMIT 384
/* The kernel's ERESTARTNOHAND, which is in no header. */
#define RESTART_UNLESS_HANDLED 514

bool caller_load(struct caller *caller, pid_t thread)
{
    struct __ptrace_syscall_info info = {0};
    errno = 0;
    if (ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof info, &info) < 0 ||
        info.op != PTRACE_SYSCALL_INFO_SECCOMP)
        return false;
    *caller =
        (struct caller){thread, .narrow = !(info.arch & __AUDIT_ARCH_64BIT), .stack = info.stack_pointer};
    for (size_t i = 0; i < CALLER_ARGUMENTS; i++)
        caller->arguments[i] = caller->narrow ? (uint32_t)info.seccomp.args[i] : info.seccomp.args[i];
    g_autofree char *name = seccomp_syscall_resolve_num_arch(info.arch, (int)info.seccomp.nr);
    g_strlcpy(caller->call, name ? name : "", sizeof caller->call);
    return true;
}

static struct iovec in_caller(uint64_t address, size_t size)
{
    return (struct iovec){(void *)(uintptr_t)address, size}; // NOLINT(performance-no-int-to-ptr)
}

ssize_t caller_read(const struct caller *caller, uint64_t address, void *bytes, size_t size)
{
    struct iovec ours = {bytes, size}, theirs = in_caller(address, size);
    return process_vm_readv(caller->thread, &ours, 1, &theirs, 1, 0);
}

int caller_read_text(const struct caller *caller, uint64_t address, char *text, size_t size)
{
    ssize_t count = caller_read(caller, address, text, size);
    if (count > 0 && memchr(text, '\0', (size_t)count))
        return 0;
    return count == (ssize_t)size ? ENAMETOOLONG : EFAULT;
}

char *caller_translate(const struct caller *caller, int folder, const char *path)
{
    static const char *const OWN[][2] = {
        {"/proc/self/", ""}, {"/proc/thread-self/", ""}, {"/dev/fd/", "fd/"}};
    for (size_t i = 0; i < G_N_ELEMENTS(OWN); i++)
        if (g_str_has_prefix(path, OWN[i][0]))
            return g_strdup_printf("/proc/%d/%s%s", caller->thread, OWN[i][1], path + strlen(OWN[i][0]));
    if (g_path_is_absolute(path))
        return g_strdup(path);
    const char *slash = *path ? "/" : "";
    return folder == AT_FDCWD ? g_strdup_printf("/proc/%d/cwd%s%s", caller->thread, slash, path)
                              : g_strdup_printf("/proc/%d/fd/%d%s%s", caller->thread, folder, slash, path);
}

uint64_t caller_push(struct caller *caller, const void *bytes, size_t size)
{
    if (caller->pushed + size > PUSH_LIMIT)
        return 0;
    caller->pushed += size;
    uint64_t address = caller->stack - RED_ZONE_BYTES - caller->pushed;
    struct iovec ours = {(void *)bytes, size}, theirs = in_caller(address, size);
    ptrace(PTRACE_PEEKDATA, caller->thread, theirs.iov_base, NULL); /* it grows a stack, unlike the write */
    return process_vm_writev(caller->thread, &ours, 1, &theirs, 1, 0) == (ssize_t)size ? address : 0;
}

#ifdef __x86_64__
#define REGISTER(name) offsetof(struct user_regs_struct, name)

static void set_argument(const struct caller *caller, size_t index, bool after G_GNUC_UNUSED)
{
    static const size_t REGISTERS[][CALLER_ARGUMENTS] = {
        {REGISTER(rdi), REGISTER(rsi), REGISTER(rdx), REGISTER(r10), REGISTER(r8), REGISTER(r9)},
        {REGISTER(rbx), REGISTER(rcx), REGISTER(rdx), REGISTER(rsi), REGISTER(rdi), REGISTER(rbp)}};
    ptrace(PTRACE_POKEUSER, caller->thread, REGISTERS[caller->narrow][index], caller->arguments[index]);
}

void caller_answer(const struct caller *caller, int failure)
{
    ptrace(PTRACE_POKEUSER, caller->thread, REGISTER(orig_rax), -1L);
    ptrace(PTRACE_POKEUSER, caller->thread, REGISTER(rax), -(long)failure);
}

void caller_resume_wait(pid_t thread)
{
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, thread, NULL, &registers) == 0 && (int)registers.orig_rax >= 0 &&
        (long)registers.rax == -EINTR)
        ptrace(PTRACE_POKEUSER, thread, REGISTER(rax), -(long)RESTART_UNLESS_HANDLED);
}
#else
/* On Arm the arguments are the first registers, and the result replaces the first. */
static void set_register(const struct caller *caller, size_t index, uint64_t value)
{
    union {
        uint32_t narrow[CALLER_ARGUMENTS];
        uint64_t wide[CALLER_ARGUMENTS];
    } words;
    struct iovec first = {&words, caller->narrow ? sizeof words.narrow : sizeof words.wide};
    if (ptrace(PTRACE_GETREGSET, caller->thread, (long)NT_PRSTATUS, &first) != 0)
        return;
    if (caller->narrow)
        words.narrow[index] = (uint32_t)value;
    else
        words.wide[index] = value;
    ptrace(PTRACE_SETREGSET, caller->thread, (long)NT_PRSTATUS, &first);
}

static void set_argument(const struct caller *caller, size_t index, bool after)
{
    if (index > 0 || !after)
        set_register(caller, index, caller->arguments[index]);
}

void caller_answer(const struct caller *caller, int failure)
{
    int none = -1;
    ptrace(PTRACE_SETREGSET, caller->thread, (long)NT_ARM_SYSTEM_CALL, &(struct iovec){&none, sizeof none});
    set_register(caller, 0, (uint64_t)-(int64_t)failure);
}

/* There the kernel has settled the call's result before it stops the thread. */
void caller_resume_wait(pid_t thread G_GNUC_UNUSED)
{
}
#endif

void caller_change_arguments(const struct caller *from, const struct caller *to, bool after)
{
    for (size_t i = 0; i < CALLER_ARGUMENTS; i++)
        if (from->arguments[i] != to->arguments[i])
            set_argument(to, i, after);
}
