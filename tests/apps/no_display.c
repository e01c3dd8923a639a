/* Preloaded into the stock client, which otherwise asks every X server on the machine whether it is idle. */
#include <stddef.h>

__attribute__((visibility("default"))) void *XOpenDisplay(const char *name);

void *XOpenDisplay(const char *name)
{
    (void)name;
    return NULL;
}
