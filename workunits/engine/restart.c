#include "workunits/engine/restart.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <unistd.h>

#include "common/error.h"

/* "PID,MODULE,DESCRIPTOR,UUID,PCI". The process id keeps a stray copy from misleading another process. */
#define VARIABLE "PULSARD_RESTART"

static GBytes *read_carried(int descriptor)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(descriptor, FALSE, NULL);
    close(descriptor);
    return file ? g_mapped_file_get_bytes(file) : NULL;
}

struct restart restart_receive(void)
{
    struct restart restart = {0};
    const char *text = g_getenv(VARIABLE);
    if (!text)
        return restart;
    g_auto(GStrv) fields = g_strsplit(text, ",", -1);
    g_unsetenv(VARIABLE);
    if (g_strv_length(fields) != 5 || strtol(fields[0], NULL, 10) != getpid())
        return restart;
    restart.card_found = true;
    restart.first_module = (unsigned)strtoul(fields[1], NULL, 10);
    int descriptor = (int)strtol(fields[2], NULL, 10);
    restart.carried = descriptor >= 0 ? read_carried(descriptor) : NULL;
    g_strlcpy(restart.uuid, fields[3], sizeof restart.uuid);
    g_strlcpy(restart.pci, fields[4], sizeof restart.pci);
    return restart;
}

static int write_carried(GBytes *carried)
{
    size_t size;
    const void *data = g_bytes_get_data(carried, &size);
    int descriptor = memfd_create("pulsard-progress", 0);
    if (descriptor >= 0 && write(descriptor, data, size) != (ssize_t)size) {
        close(descriptor);
        return -1;
    }
    return descriptor;
}

void restart_process(const struct restart *restart, char *const *argv, GError **error)
{
    int descriptor = restart->carried ? write_carried(restart->carried) : -1;
    g_autofree char *value = g_strdup_printf("%d,%u,%d,%s,%s", (int)getpid(), restart->first_module,
                                             descriptor, restart->uuid, restart->pci);
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), VARIABLE, value, TRUE);

    /* The BOINC library's timer would outlive its handler, and kill the new process. */
    struct itimerval timer;
    setitimer(ITIMER_REAL, &(struct itimerval){0}, &timer);
    /* By its own name if it still has one, since that is what lists of processes show. */
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    if (program)
        execve(program, argv, environment);
    execve("/proc/self/exe", argv, environment);
    error_system(error, "cannot start %s again", argv[0]);
    setitimer(ITIMER_REAL, &timer, NULL);
    if (descriptor >= 0)
        close(descriptor);
}
