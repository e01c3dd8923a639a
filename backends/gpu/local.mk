# Both GPU back ends are one pipeline, over the few calls of backends/gpu/api.h.
GPU_PIPELINE = backends/gpu/api.h backends/gpu/backend.c \
	backends/gpu/job.c backends/gpu/job.h backends/gpu/names.c backends/gpu/names.h \
	backends/gpu/request.c backends/gpu/request.h backends/gpu/trial.c backends/gpu/trial.h \
	backends/gpu/script.c backends/gpu/script.h backends/gpu/shape.c backends/gpu/shape.h \
	backends/gpu/true_time.c backends/gpu/true_time.h backends/gpu/workspace.c backends/gpu/workspace.h \
	backends/gpu/tables.c backends/gpu/tables.h backends/backend.h backends/export.c backends/orbit_prepare.c
