/* A traced thread that has stopped at a system call: its registers, its memory and the files that it names.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#if defined(__x86_64__) || defined(__aarch64__)
#define CALLER_SUPPORTED true
#else
#define CALLER_SUPPORTED false
#endif

enum { CALLER_ARGUMENTS = 6 };

struct caller {
    pid_t thread;
    char call[32]; /* the name of the system call, or empty if that is unknown */
    bool narrow;   /* a 32-bit program */
    uint64_t arguments[CALLER_ARGUMENTS];
    uint64_t stack;
    size_t pushed; /* the bytes that caller_push() has used */
};

/* Fails with ESRCH if the thread has been killed meanwhile. */
bool caller_load(struct caller *caller, pid_t thread);

/* Fails unless all the bytes are there. */
bool caller_read(const struct caller *caller, uint64_t address, void *bytes, size_t size);

/* Returns 0, EFAULT, or ENAMETOOLONG if the text and its end do not fit. */
int caller_read_text(const struct caller *caller, uint64_t address, char *text, size_t size);

/* The path by which we reach what the caller means by `path` in its descriptor `folder`. Free it. */
char *caller_translate(const struct caller *caller, int folder, const char *path);

/* Copies bytes to the unused part of its stack, for the time of the call. Returns their address, or 0 if
 * there is no room. */
uint64_t caller_push(struct caller *caller, const void *bytes, size_t size);

/* Changes its registers from `from`'s arguments to `to`'s, before the call or after it. */
void caller_change_arguments(const struct caller *from, const struct caller *to, bool after);

/* The kernel skips the call, which fails with that errno, or succeeds if it is 0. */
void caller_answer(const struct caller *caller, int failure);

/* For a thread that has stopped at a signal. Even an ignored signal wakes a traced thread, and ends calls
 * such as epoll_wait with EINTR. This has the call made again unless a handler runs. */
void caller_resume_wait(pid_t thread);
