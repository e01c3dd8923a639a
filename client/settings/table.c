/* Every setting. Each also has an entry in docs/configuration.md and in packaging/pulsard.conf. */
#include "client/core/address.h"
#include "client/settings/settings.h"

#define ANYWHERE (SETTING_GPU | SETTING_PROJECT | SETTING_APP)

const struct setting settings_table[] = {
    {"tasks_per_gpu", SETTING_INT, SETTING_GPU, "1", "Tasks that share a card at one time", 1, 64},
    {"sync", SETTING_CHOICE, ANYWHERE, "block", "Sleep or poll while the card works",
     .choices = "block|spin"},
    {"backend", SETTING_CHOICE, SETTING_GPU, "auto", "The API to use; a named one never falls back",
     .choices = "auto|cuda|opencl|cpu"},
    {"allow_cpu", SETTING_BOOL, SETTING_GLOBAL, "false", "Use the processor as one more device"},
    {"min_cuda_capability", SETTING_REAL, SETTING_GLOBAL, "0",
     "Older cards use OpenCL; 0 is the lowest that this build supports", 0, 1000},
    {"fft", SETTING_CHOICE, SETTING_GPU, "fused",
     "Our own FFT kernels where they apply, or always the library's", .choices = "fused|library"},
    {"checkpoint_seconds", SETTING_REAL, SETTING_GPU, "60", "Seconds between a task's checkpoints", 0, 86400},
    {"probe_seconds", SETTING_REAL, SETTING_GLOBAL, "20", "Seconds between looks for new cards", 0.1, 86400},
    {"http", SETTING_TEXT, SETTING_GLOBAL, "127.0.0.1:31480", "ADDR:PORT of the JSON API, or off",
     .check = address_check},
    {"gui_rpc", SETTING_TEXT, SETTING_GLOBAL, "127.0.0.1:31481",
     "ADDR:PORT for BOINC's control tools, or off", .check = address_check},
    {NULL},
};
