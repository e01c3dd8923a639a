/* The part of NVIDIA's management library that we call. Not every toolkit has its header. */
#pragma once

#define NVML_LIBRARY "libnvidia-ml.so.1"

typedef struct nvml_device *nvml_handle;

enum {
    NVML_OK = 0,
    NVML_NOT_SUPPORTED = 3,
    NVML_NOT_FOUND = 6,
    NVML_TOO_SMALL = 7,
    NVML_GPU_LOST = 15,
};
enum { NVML_CORE_SENSOR = 0 };
enum { NVML_SM_CLOCK = 1, NVML_MEMORY_CLOCK = 2 };
enum { NVML_TEXT_SIZE = 96 };

struct nvml_pci {
    char legacy_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char id[32];
};

struct nvml_temperature {
    unsigned version;
    int sensor, celsius;
};
#define NVML_TEMPERATURE_VERSION ((unsigned)sizeof(struct nvml_temperature) | 1U << 24)

struct nvml_memory {
    unsigned long long total, free, used;
};

struct nvml_utilization {
    unsigned gpu, memory;
};

struct nvml_process {
    unsigned pid;
    unsigned long long memory;
    unsigned gpu_instance, compute_instance;
};

struct nvml_sample {
    unsigned pid;
    unsigned long long time_us;
    unsigned sm, memory, encoder, decoder; /* percent */
};

/* X(member, symbol, parameters); each returns a status. NVIDIA has deprecated those marked old, and older
 * drivers lack their successors. */
#define NVML_CALLS(X)                                                                                        \
    X(init, nvmlInit_v2, (void))                                                                             \
    X(driver, nvmlSystemGetDriverVersion, (char *, unsigned))                                                \
    X(count, nvmlDeviceGetCount_v2, (unsigned *))                                                            \
    X(handle, nvmlDeviceGetHandleByIndex_v2, (unsigned, nvml_handle *))                                      \
    X(name, nvmlDeviceGetName, (nvml_handle, char *, unsigned))                                              \
    X(uuid, nvmlDeviceGetUUID, (nvml_handle, char *, unsigned))                                              \
    X(pci, nvmlDeviceGetPciInfo_v3, (nvml_handle, struct nvml_pci *))                                        \
    X(temperature, nvmlDeviceGetTemperatureV, (nvml_handle, struct nvml_temperature *))                      \
    X(old_temperature, nvmlDeviceGetTemperature, (nvml_handle, int, unsigned *))                             \
    X(power, nvmlDeviceGetPowerUsage, (nvml_handle, unsigned *))                                             \
    X(power_limit, nvmlDeviceGetEnforcedPowerLimit, (nvml_handle, unsigned *))                               \
    X(energy, nvmlDeviceGetTotalEnergyConsumption, (nvml_handle, unsigned long long *))                      \
    X(clock, nvmlDeviceGetClockInfo, (nvml_handle, int, unsigned *))                                         \
    X(clock_max, nvmlDeviceGetMaxClockInfo, (nvml_handle, int, unsigned *))                                  \
    X(throttle, nvmlDeviceGetCurrentClocksEventReasons, (nvml_handle, unsigned long long *))                 \
    X(old_throttle, nvmlDeviceGetCurrentClocksThrottleReasons, (nvml_handle, unsigned long long *))          \
    X(generation, nvmlDeviceGetCurrPcieLinkGeneration, (nvml_handle, unsigned *))                            \
    X(generation_max, nvmlDeviceGetMaxPcieLinkGeneration, (nvml_handle, unsigned *))                         \
    X(width, nvmlDeviceGetCurrPcieLinkWidth, (nvml_handle, unsigned *))                                      \
    X(width_max, nvmlDeviceGetMaxPcieLinkWidth, (nvml_handle, unsigned *))                                   \
    X(memory, nvmlDeviceGetMemoryInfo, (nvml_handle, struct nvml_memory *))                                  \
    X(utilization, nvmlDeviceGetUtilizationRates, (nvml_handle, struct nvml_utilization *))                  \
    X(mig, nvmlDeviceGetMigMode, (nvml_handle, unsigned *, unsigned *))                                      \
    X(computing, nvmlDeviceGetComputeRunningProcesses_v2, (nvml_handle, unsigned *, struct nvml_process *))  \
    X(drawing, nvmlDeviceGetGraphicsRunningProcesses_v2, (nvml_handle, unsigned *, struct nvml_process *))   \
    X(samples, nvmlDeviceGetProcessUtilization,                                                              \
      (nvml_handle, struct nvml_sample *, unsigned *, unsigned long long))
