client_libclient_a_SOURCES += client/sampler/drm.c client/sampler/drm.h
client_libclient_a_SOURCES += client/sampler/fdinfo.c client/sampler/fdinfo.h
client_libclient_a_SOURCES += client/sampler/nvml.c client/sampler/nvml.h
client_libclient_a_SOURCES += client/sampler/nvml_api.h
client_libclient_a_SOURCES += client/sampler/plausible.c client/sampler/plausible.h
client_libclient_a_SOURCES += client/sampler/procs.c client/sampler/procs.h
client_libclient_a_SOURCES += client/sampler/sampler.c client/sampler/sampler.h
client_libclient_a_SOURCES += client/sampler/sysfs.c client/sampler/sysfs.h
