#include "workunits/program/stop.h"

#include <glib.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "common/clock.h"

/* timeout(1) and service managers signal a process and then its group, which is one request. */
#define ECHO_S 1.0

static atomic_int code;
static atomic_bool deferred;
static _Atomic double requested_at;

static void on_signal(G_GNUC_UNUSED int number)
{
    double now = clock_now(), first = 0;
    if (!deferred || (!atomic_compare_exchange_strong(&requested_at, &first, now) && now - first > ECHO_S))
        _exit(code);
}

void stop_install(int exit_code)
{
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    code = exit_code;
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        struct sigaction before, action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
        sigaction(numbers[i], NULL, &before);
        if (numbers[i] != SIGHUP || before.sa_handler != SIG_IGN) /* as under nohup */
            sigaction(numbers[i], &action, NULL);
    }
}

void stop_defer(void)
{
    deferred = true;
}

bool stop_is_requested(void)
{
    return requested_at > 0;
}
