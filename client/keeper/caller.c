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

/* Returns how many bytes it got. Memory is reached through ptrace, a word at a time, since process_vm_readv
 * stops working for a task that is under way if Yama's scope is raised. */
static size_t peek(const struct caller *caller, uint64_t address, char *bytes, size_t size, bool is_text)
{
    size_t count = 0;
    for (bool ended = false; count < size && !ended;) {
        size_t skipped = (address + count) % sizeof(long), part = MIN(sizeof(long) - skipped, size - count);
        errno = 0;
        long word = ptrace(PTRACE_PEEKDATA, caller->thread, address + count - skipped, NULL);
        if (errno)
            break;
        memcpy(bytes + count, (const char *)&word + skipped, part);
        ended = is_text && memchr(bytes + count, '\0', part);
        count += part;
    }
    return count;
}

bool caller_read(const struct caller *caller, uint64_t address, void *bytes, size_t size)
{
    return peek(caller, address, bytes, size, false) == size;
}

int caller_read_text(const struct caller *caller, uint64_t address, char *text, size_t size)
{
    size_t count = peek(caller, address, text, size, true);
    if (memchr(text, '\0', count))
        return 0;
    return count == size ? ENAMETOOLONG : EFAULT;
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
    size_t room = (size + sizeof(long) - 1) / sizeof(long) * sizeof(long);
    if (caller->pushed + room > PUSH_LIMIT)
        return 0;
    caller->pushed += room;
    uint64_t address = caller->stack - RED_ZONE_BYTES - caller->pushed;
    for (size_t at = 0; at < size; at += sizeof(long)) {
        long word = 0;
        memcpy(&word, (const char *)bytes + at, MIN(sizeof word, size - at));
        if (ptrace(PTRACE_POKEDATA, caller->thread, address + at, word) != 0)
            return 0;
    }
    return address;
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
