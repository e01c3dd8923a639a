/* The doctor's checks of each card: its back ends, its libraries and its sensors. */
#include <dlfcn.h>

#include "client/base/values.h"
#include "client/commands/doctor/doctor.h"
#include "client/sensors/sensors.h"
#include "common/rusticl.h"

#define SENSOR_TIMEOUT_S 5
/* An idle card lowers its clocks by design. */
#define LOADED 0.5
#define FULL_CLOCK 0.99
#define ENOUGH_LANES 8

static const char *advice_for_refusal(const char *refusal)
{
    static const struct {
        const char *sign, *advice;
    } remedies[] = {
        {"is set to", "That is your setting; 'auto' lets pulsard choose."},
        {"min_cuda_capability", "That is your setting."},
        {"has code for",
         "A release build (CUDA 12.9) has code for capability 5.0 and up; older cards use OpenCL."},
        {"has no code", "Use a release build, which has code for every capability from 5.0."},
        {"supports CUDA", "Upgrade NVIDIA's driver, or use a build made with an older toolkit."},
        {"offers OpenCL",
         "Install the vendor's OpenCL driver, or a recent mesa-opencl-icd. If you have set " RUSTICL_VARIABLE
         ", it must name the card's driver: radeonsi for AMD, or iris for Intel."},
        {"lacks", "Upgrade the driver."},
        {"known-answer", "The card computes wrongly. Undo any overclocking, or try another driver."},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(remedies); i++)
        if (strstr(refusal, remedies[i].sign))
            return remedies[i].advice;
    return "Try a newer driver; 'dmesg' and the daemon's log may say more.";
}

/* Returns the entry of the back end that it would use, or NULL. */
static const json_t *check_backends(struct exam *exam, const json_t *device, const char *subject)
{
    const json_t *backends = json_object_get(device, "backends");
    size_t refused = 0;
    while (values_get_text(json_array_get(backends, refused), "refusal", NULL))
        refused++;
    const json_t *chosen = json_array_get(backends, refused);
    for (size_t i = 0; i < refused; i++) {
        const json_t *backend = json_array_get(backends, i);
        const char *refusal = values_get_text(backend, "refusal", "");
        doctor_find(exam, chosen ? FINDING_WARNING : FINDING_PROBLEM, "driver", subject,
                    advice_for_refusal(refusal), "%s is not used: %s",
                    values_get_text(backend, "backend", ""), refusal);
    }
    bool on_rusticl = g_str_equal(values_get_text(chosen, "platform", ""), RUSTICL_PLATFORM);
    if (chosen)
        doctor_find(exam, FINDING_OK, "card", subject, NULL, "runs on %s, with driver %s%s",
                    values_get_text(chosen, "backend", ""), values_get_text(chosen, "driver", "unknown"),
                    on_rusticl ? " (Mesa's rusticl, which " RUSTICL_VARIABLE " governs)" : "");
    if (json_is_true(json_object_get(chosen, "from_ptx")))
        doctor_find(exam, FINDING_WARNING, "ptx", subject,
                    "It works, after a slow first start. A build with a newer toolkit may be faster.",
                    "this build has no machine code for capability %s, so the driver compiles its PTX",
                    values_get_text(device, "capability", "unknown"));
    return chosen;
}

static bool has_library(const char *name)
{
    return dlopen(name, RTLD_LAZY | RTLD_LOCAL) != NULL;
}

static void check_cufft(struct exam *exam, const json_t *device, const json_t *cuda, const char *subject)
{
    bool suits_newest = values_get_real(cuda, "api_version") >= 13000 &&
                        g_ascii_strtod(values_get_text(device, "capability", "0"), NULL) >= 7.5;
    if (!(suits_newest && has_library("libcufft.so.12")) && !has_library("libcufft.so.11"))
        doctor_find(exam, FINDING_WARNING, "library", subject,
                    "Install CUDA 12's cuFFT (libcufft11) if you search series of other lengths.",
                    "libcufft.so.11 is missing, so lengths that our own kernels lack cannot run on CUDA");
}

static void check_throttling(struct exam *exam, const json_t *sensors, const char *subject)
{
    g_auto(GStrv) reasons = values_to_strv(json_object_get(sensors, "throttle"));
    for (char **reason = reasons; *reason; reason++) {
        const char *advice = "Check its power supply, its cables and its cooling.";
        if (g_str_equal(*reason, "thermal"))
            advice = "Clean it and improve its cooling, or set temperature_limit or duty_limit.";
        else if (g_str_equal(*reason, "power"))
            advice = "That is usual under full load; 'nvidia-smi -q -d POWER' shows whether the limit was "
                     "lowered.";
        else if (g_str_equal(*reason, "clock setting"))
            advice = "Unless you meant that, reset its clocks with 'sudo nvidia-smi -rgc -rac'.";
        doctor_find(exam, FINDING_WARNING, "throttle", subject, advice, "its clock is held down: %s",
                    *reason);
    }
}

static void check_sensors(struct exam *exam, const json_t *card)
{
    g_autofree char *subject = g_strdup_printf("%s (%s)", values_get_text(card, "name", "GPU"),
                                               values_get_text(card, "pci", values_get_text(card, "id", "")));
    const json_t *sensors = json_object_get(card, "sensors");
    double clock = values_get_real(sensors, "memory_clock_mhz");
    double top_clock = values_get_real(sensors, "memory_clock_max_mhz");
    if (values_get_real(sensors, "utilization") >= LOADED && clock > 0 && clock < FULL_CLOCK * top_clock)
        doctor_find(
            exam, FINDING_WARNING, "memory_clock", subject,
            "The search leans on memory. GeForce drivers hold computing in the state P2, and a power "
            "profile can do likewise; the vendor's tools can lift that, at some risk of wrong results.",
            "under load its memory runs at %.0f MHz, of %.0f", clock, top_clock);
    check_throttling(exam, sensors, subject);
    double lanes = values_get_real(sensors, "pcie_width"), most = values_get_real(sensors, "pcie_width_max");
    if (lanes > 0 && lanes < MIN(most, ENOUGH_LANES))
        doctor_find(
            exam, FINDING_WARNING, "pcie", subject,
            "Reseat it, or move it off its riser to a wider slot. More tasks per GPU hide some of the loss.",
            "its PCIe link is x%.0f, of x%.0f", lanes, most);
}

static void check_readings(struct exam *exam, bool has_cuda)
{
    json_auto_t *reading = sensors_read_once(SENSOR_TIMEOUT_S);
    const json_t *cards = json_object_get(reading, "cards"), *problems = json_object_get(reading, "problems");
    for (size_t i = 0; i < json_array_size(cards); i++)
        check_sensors(exam, json_array_get(cards, i));
    for (size_t i = 0; i < json_array_size(problems) && has_cuda; i++)
        doctor_find(exam, FINDING_WARNING, "sensors",
                    values_get_text(json_array_get(problems, i), "source", "sensors"),
                    "Install the driver's libnvidia-ml.so.1. Without it, heat, energy and the GPU time of "
                    "projects' applications are unknown.",
                    "%s", values_get_text(json_array_get(problems, i), "reason", ""));
}

static void tell_of_no_card(struct exam *exam)
{
    g_autoptr(GString) reasons = g_string_new(NULL);
    const json_t *problems = json_object_get(exam->listing, "problems");
    for (size_t i = 0; i < json_array_size(problems); i++)
        g_string_append_printf(reasons, "; %s: %s",
                               values_get_text(json_array_get(problems, i), "backend", "any API"),
                               values_get_text(json_array_get(problems, i), "reason", ""));
    const json_t *processor = values_find(json_object_get(exam->listing, "devices"), "id", "cpu");
    bool on_cpu = settings_bool(exam->services.settings, "allow_cpu", NULL) ||
                  json_is_true(json_object_get(processor, "usable")); /* by a flag of the daemon's */
    doctor_find(exam, on_cpu ? FINDING_WARNING : FINDING_PROBLEM, "card", "GPU",
                "Mend what is named above, or install the card's driver. With allow_cpu, the processor works "
                "instead.",
                "none was found%s", reasons->str);
}

void doctor_check_cards(struct exam *exam)
{
    const json_t *devices = json_object_get(exam->listing, "devices");
    bool has_card = false, has_cuda = false;
    for (size_t i = 0; i < json_array_size(devices); i++) {
        const json_t *device = json_array_get(devices, i);
        if (json_is_true(json_object_get(device, "is_cpu")))
            continue;
        has_card = true;
        g_autofree char *subject =
            g_strdup_printf("%s (%s)", values_get_text(device, "name", "GPU"),
                            values_get_text(device, "pci", values_get_text(device, "id", "")));
        if (json_is_false(json_object_get(device, "present"))) {
            doctor_find(exam, FINDING_PROBLEM, "card", subject,
                        "See 'dmesg', and check its power and seating.", "it has gone away");
            continue;
        }
        const json_t *chosen = check_backends(exam, device, subject);
        if (g_str_equal(values_get_text(chosen, "backend", ""), "cuda")) {
            has_cuda = true;
            check_cufft(exam, device, chosen, subject);
        }
    }
    if (!has_card)
        tell_of_no_card(exam);
    check_readings(exam, has_cuda);
}
