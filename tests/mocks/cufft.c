/* A libcufft for the mock CUDA driver, whose device memory is host memory: FFTW does the work. */
#include <cufft.h>
#include <fftw3.h>

#include "tests/mocks/scenario.h"

static GMutex planning;

/* A plan's handle is its length. */
MOCK_EXPORT cufftResult cufftPlan1d(cufftHandle *plan, int nx, cufftType type, int batch)
{
    if (type != CUFFT_C2C || batch != 1 || nx < 1)
        return CUFFT_INVALID_VALUE;
    *plan = nx;
    return (cufftResult)scenario_fault(SCENARIO_DRIVER, "cufftPlan1d", 0);
}

MOCK_EXPORT cufftResult cufftSetStream(cufftHandle plan, cudaStream_t stream)
{
    (void)plan, (void)stream;
    return CUFFT_SUCCESS;
}

MOCK_EXPORT cufftResult cufftExecC2C(cufftHandle plan, cufftComplex *idata, cufftComplex *odata,
                                     int direction)
{
    g_mutex_lock(&planning);
    fftwf_plan transform =
        fftwf_plan_dft_1d(plan, (fftwf_complex *)idata, (fftwf_complex *)odata, direction, FFTW_ESTIMATE);
    fftwf_execute(transform);
    fftwf_destroy_plan(transform);
    g_mutex_unlock(&planning);
    return (cufftResult)scenario_fault(SCENARIO_DRIVER, "cufftExecC2C", 0);
}

MOCK_EXPORT cufftResult cufftDestroy(cufftHandle plan)
{
    (void)plan;
    return CUFFT_SUCCESS;
}
